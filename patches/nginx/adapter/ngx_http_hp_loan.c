
/*
 * Production's side of a lent request.  This filter holds production's answer
 * back, as if the client were slow, and sends the decoy's if one comes.
 * It stands below every filter that acts on content.
 */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


/* a bit of c->buffered that nginx leaves free */
#define NGX_HTTP_HP_BUFFERED  0x80


typedef enum {
    NGX_HTTP_HP_PASSING = 0,
    NGX_HTTP_HP_HOLDING,
    NGX_HTTP_HP_DROPPING
} ngx_http_hp_output_e;


typedef struct {
    ngx_http_request_t         *request;
    struct hp_loan             *loan;
    ngx_connection_t           *controller;
    ngx_event_t                 start;

    ngx_http_hp_output_e        output;
    ngx_chain_t                *held;
    ngx_http_event_handler_pt   write_event_handler;

    unsigned                    keepalive:1;
    unsigned                    kept_body:1;
    unsigned                    was_held:1;
    unsigned                    is_unread:1;
} ngx_http_hp_loan_t;


static ngx_http_output_header_filter_pt  ngx_http_next_header_filter;
static ngx_http_output_body_filter_pt    ngx_http_next_body_filter;

/* while this is zero, no request looks for a loan */
static ngx_uint_t  ngx_http_hp_loans;


static void
ngx_http_hp_hang_up(ngx_http_hp_loan_t *ctx)
{
    if (ctx->controller) {
        ngx_close_connection(ctx->controller);
        ctx->controller = NULL;
    }
}


static void
ngx_http_hp_cleanup_loan(void *data)
{
    ngx_http_hp_loan_t  *ctx = data;

    if (ctx->start.posted) {
        ngx_delete_posted_event(&ctx->start);
    }

    ngx_http_hp_hang_up(ctx);
    ngx_http_hp_loans--;

    if (ctx->loan) {
        hp_loan_free(ctx->loan);
    }
}


/* A cleanup, unlike a module's context, outlives internal redirects. */

static ngx_http_hp_loan_t *
ngx_http_hp_find_loan(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t  *cln;

    if (ngx_http_hp_loans == 0) {
        return NULL;
    }

    for (cln = r->pool->cleanup; cln; cln = cln->next) {
        if (cln->handler == ngx_http_hp_cleanup_loan) {
            return cln->data;
        }
    }

    return NULL;
}


static ngx_http_hp_loan_t *
ngx_http_hp_add_loan(ngx_http_request_t *r)
{
    ngx_http_hp_loan_t  *ctx;
    ngx_pool_cleanup_t  *cln;

    cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_hp_loan_t));
    if (cln == NULL) {
        return NULL;
    }

    ctx = cln->data;
    ngx_memzero(ctx, sizeof(ngx_http_hp_loan_t));
    ctx->request = r;
    ctx->keepalive = r->keepalive;

    cln->handler = ngx_http_hp_cleanup_loan;
    ngx_http_hp_loans++;

    ngx_hp_pin(r->pool, "a request on the connection is lent");

    return ctx;
}


static ngx_uint_t
ngx_http_hp_may_hold(ngx_http_hp_loan_t *ctx)
{
    return ctx == NULL || (ctx->loan && hp_loan_yields(ctx->loan));
}


int
ngx_http_hp_hold(void *request, struct hp_loan *loan)
{
    ngx_http_hp_loan_t  *ctx;
    ngx_http_request_t  *r;

    r = ((ngx_http_request_t *) request)->main;
    ctx = ngx_http_hp_find_loan(r);

    if (ctx && ctx->is_unread && ctx->loan == NULL) {
        ctx->loan = loan;
        return 0;
    }

    if (r->header_sent || !ngx_http_hp_may_hold(ctx)) {
        return -1;
    }

    if (ctx) {
        hp_loan_withdraw(ctx->loan);

    } else if ((ctx = ngx_http_hp_add_loan(r)) == NULL) {
        return -1;
    }

    ctx->loan = loan;

    return 0;
}


static void
ngx_http_hp_drop(ngx_chain_t *in)
{
    for ( /* void */ ; in; in = in->next) {
        in->buf->pos = in->buf->last;
        in->buf->file_pos = in->buf->file_last;
    }
}


static ngx_int_t
ngx_http_hp_send_fixed(ngx_http_hp_loan_t *ctx)
{
    ngx_int_t            rc;
    ngx_http_request_t  *r;

    r = ctx->request;
    rc = ngx_http_next_header_filter(r);

    if (rc == NGX_ERROR || r->header_only) {
        ngx_http_hp_drop(ctx->held);
        return rc;
    }

    ctx->output = NGX_HTTP_HP_PASSING;

    return ctx->held ? ngx_http_next_body_filter(r, ctx->held) : rc;
}


static ngx_int_t
ngx_http_hp_send_lent(ngx_http_hp_loan_t *ctx, const struct hp_answer *answer)
{
    ngx_int_t            rc;
    ngx_chain_t          out;
    ngx_http_request_t  *r;

    r = ctx->request;
    ngx_http_hp_drop(ctx->held);

    out.buf = ngx_calloc_buf(r->pool);
    out.next = NULL;

    if (out.buf == NULL || ngx_http_hp_set_headers(r, answer) != NGX_OK) {
        return NGX_ERROR;
    }

    r->keepalive = ctx->keepalive;

    rc = ngx_http_next_header_filter(r);

    if (rc == NGX_ERROR || r->header_only) {
        return rc;
    }

    out.buf->pos = (u_char *) answer->body;
    out.buf->last = out.buf->pos + answer->length;
    out.buf->memory = answer->length > 0;
    out.buf->last_buf = 1;
    out.buf->last_in_chain = 1;

    return ngx_http_next_body_filter(r, &out);
}


static void
ngx_http_hp_stop_holding(ngx_http_hp_loan_t *ctx, ngx_http_hp_output_e output)
{
    ngx_http_hp_hang_up(ctx);

    ctx->output = output;
    ctx->request->header_sent = 0;
    ctx->request->connection->buffered &= ~NGX_HTTP_HP_BUFFERED;
    ctx->request->connection->write->delayed = 0;
}


/* Sends one answer or the other.  Whatever made production's then goes on. */

static void
ngx_http_hp_settle(ngx_http_hp_loan_t *ctx, const struct hp_answer *answer)
{
    ngx_connection_t  *c;

    c = ctx->request->connection;

    ngx_http_hp_stop_holding(ctx, NGX_HTTP_HP_DROPPING);

    if ((answer ? ngx_http_hp_send_lent(ctx, answer)
                : ngx_http_hp_send_fixed(ctx))
        == NGX_ERROR)
    {
        c->error = 1;
    }

    ngx_post_event(c->write, &ngx_posted_events);
}


static void
ngx_http_hp_receive(ngx_event_t *rev)
{
    ngx_connection_t        *controller;
    ngx_http_hp_loan_t      *ctx;
    const struct hp_answer  *answer;

    controller = rev->data;
    ctx = controller->data;

    if (ngx_hp_reenter(ngx_http_hp_connection(ctx->request),
                       ngx_http_hp_receive, rev))
    {
        return;
    }

    if (!hp_loan_receive(ctx->loan, controller->fd, &answer)) {
        ngx_http_hp_settle(ctx, answer);
        return;
    }

    /* ngx_add_timer() would keep a timer that is nearly the same */

    if (rev->timer_set) {
        ngx_del_timer(rev);
    }

    ngx_add_timer(rev, hp_loan_patience_ms(ctx->loan));
}


static void
ngx_http_hp_send(ngx_http_hp_loan_t *ctx)
{
    ngx_socket_t       s;
    ngx_connection_t  *controller;

    s = (ngx_http_hp_copy_body(ctx->request, ctx->loan) == NGX_OK)
        ? hp_loan_send(ctx->loan) : -1;

    controller = (s == -1) ? NULL : ngx_get_connection(s, ngx_cycle->log);

    if (controller == NULL) {
        if (s != -1) {
            (void) ngx_close_socket(s);
        }

        ngx_http_hp_settle(ctx, NULL);
        return;
    }

    ctx->controller = controller;
    controller->data = ctx;
    controller->read->handler = ngx_http_hp_receive;
    controller->read->log = ngx_cycle->log;
    controller->write->log = ngx_cycle->log;

    /* if this fails, the timer still fires */
    (void) ngx_handle_read_event(controller->read, 0);

    ngx_add_timer(controller->read, hp_loan_patience_ms(ctx->loan));
}


static void
ngx_http_hp_body_read(ngx_http_request_t *r)
{
    ngx_http_hp_loan_t  *ctx;

    ctx = ngx_http_hp_find_loan(r);

    r->count--;
    r->write_event_handler = ctx->write_event_handler;

    ngx_http_hp_send(ctx);
}


static void
ngx_http_hp_rest_read(ngx_http_request_t *r)
{
    ngx_http_hp_loan_t  *ctx;

    ctx = ngx_http_hp_find_loan(r);

    if (ngx_http_hp_trap(r)
        && hp_loan_is_due(ctx->loan, NGX_HTTP_BAD_REQUEST)
        && r->request_body)
    {
        ngx_http_hp_send(ctx);

    } else {
        ngx_http_hp_settle(ctx, NULL);
    }
}


/* Answers as production would have, had it tried to discard this body. */

static void
ngx_http_hp_refuse_body(ngx_http_hp_loan_t *ctx, ngx_int_t status)
{
    ngx_connection_t    *c;
    ngx_http_request_t  *r;

    r = ctx->request;
    c = r->connection;

    r->keepalive = 0;
    r->read_event_handler = ngx_http_block_reading;
    r->write_event_handler = ctx->write_event_handler;

    if (r->err_status) {
        ngx_http_hp_settle(ctx, NULL);
        return;
    }

    ngx_http_hp_stop_holding(ctx, NGX_HTTP_HP_PASSING);
    ngx_http_finalize_request(r,
                            ngx_http_filter_finalize_request(r, NULL, status));
    ngx_http_run_posted_requests(c);
}


/* Runs once production's handler has returned, and can change no handler. */

static void
ngx_http_hp_start(ngx_event_t *ev)
{
    ngx_int_t            rc;
    ngx_http_hp_loan_t  *ctx;
    ngx_http_request_t  *r;

    ctx = ev->data;
    r = ctx->request;

    if (ngx_hp_reenter(ngx_http_hp_connection(r), ngx_http_hp_start, ev)) {
        return;
    }

    /* a client that has shut down its sending side still wants an answer */

    if (r->read_event_handler == ngx_http_test_reading) {
        r->read_event_handler = ngx_http_block_reading;
    }

    if (ctx->is_unread) {
        ngx_http_hp_read_rest(r, ngx_http_hp_rest_read);
        return;
    }

    if (!ctx->kept_body || r->request_body) {
        ngx_http_hp_send(ctx);
        return;
    }

    ctx->write_event_handler = r->write_event_handler;
    r->expect_tested = 0;

    rc = ngx_http_read_client_request_body(r, ngx_http_hp_body_read);

    if (rc >= NGX_HTTP_SPECIAL_RESPONSE) {
        ngx_http_hp_refuse_body(ctx, rc);
    }
}


ngx_uint_t
ngx_http_hp_keeps_body(ngx_http_request_t *r)
{
    ngx_http_hp_loan_t  *ctx;

    if ((r->headers_in.content_length_n <= 0 && !r->headers_in.chunked)
        || r->headers_in.content_length_n > HP_LOAN_MAX_BODY_BYTES
        || r->header_sent)
    {
        return 0;
    }

    if (ngx_http_hp_may_hold(ngx_http_hp_find_loan(r))) {
        ngx_http_hp_lend_written(r);
    }

    ctx = ngx_http_hp_find_loan(r);

    if (ctx) {
        ctx->kept_body = 1;
    }

    return ctx != NULL;
}


/* Kept out of line, so that an ordinary answer pays for no stack frame. */

__attribute__((noinline)) static ngx_int_t
ngx_http_hp_hold_header(ngx_http_request_t *r)
{
    ngx_uint_t           status;
    ngx_http_hp_loan_t  *ctx;

    status = r->headers_out.status;

    if (r != r->main) {
        return ngx_http_next_header_filter(r);
    }

    if (status == NGX_HTTP_NOT_FOUND
        && ngx_http_hp_may_hold(ngx_http_hp_find_loan(r)))
    {
        ngx_http_hp_lend_written(r);
    }

    ctx = ngx_http_hp_find_loan(r);

    if (ctx == NULL && status == NGX_HTTP_BAD_REQUEST
        && ngx_http_hp_is_refused_probe(r)
        && (ctx = ngx_http_hp_add_loan(r)) != NULL)
    {
        ctx->is_unread = 1;
    }

    if (ctx == NULL || ctx->was_held) {
        return ngx_http_next_header_filter(r);
    }

    /* this also makes ngx_http_hp_keeps_body() stand aside */
    r->header_sent = 1;

    if (!ctx->is_unread
        && (status < NGX_HTTP_OK || !hp_loan_is_due(ctx->loan, status)))
    {
        if (ctx->kept_body && ngx_http_discard_request_body(r) != NGX_OK) {
            r->keepalive = 0;
        }

        r->header_sent = 0;

        return ngx_http_next_header_filter(r);
    }

    ctx->output = NGX_HTTP_HP_HOLDING;
    ctx->was_held = 1;
    r->preserve_body = 1;
    r->header_only |= (r->method == NGX_HTTP_HEAD);
    r->connection->buffered |= NGX_HTTP_HP_BUFFERED;

    /* as with limit_rate, send_timeout does not run meanwhile */
    r->connection->write->delayed = 1;

    ctx->start.handler = ngx_http_hp_start;
    ctx->start.data = ctx;
    ctx->start.log = r->connection->log;
    ngx_post_event((&ctx->start), &ngx_posted_events);

    return NGX_OK;
}


static ngx_int_t
ngx_http_hp_header_filter(ngx_http_request_t *r)
{
    return (ngx_http_hp_loans || r->headers_out.status >= NGX_HTTP_BAD_REQUEST)
           ? ngx_http_hp_hold_header(r) : ngx_http_next_header_filter(r);
}


__attribute__((noinline)) static ngx_int_t
ngx_http_hp_hold_body(ngx_http_request_t *r, ngx_chain_t *in)
{
    ngx_http_hp_loan_t  *ctx;

    ctx = ngx_http_hp_find_loan(r);

    if (ctx == NULL || ctx->output == NGX_HTTP_HP_PASSING) {
        return ngx_http_next_body_filter(r, in);
    }

    if (ctx->output == NGX_HTTP_HP_HOLDING) {
        return (ngx_chain_add_copy(r->pool, &ctx->held, in) == NGX_OK)
               ? NGX_AGAIN : NGX_ERROR;
    }

    ngx_http_hp_drop(in);

    /* the write filter takes an empty call for an error, unless it has data */

    return (r->connection->buffered & (NGX_HTTP_WRITE_BUFFERED
                                       |NGX_LOWLEVEL_BUFFERED))
           ? ngx_http_next_body_filter(r, NULL) : NGX_OK;
}


static ngx_int_t
ngx_http_hp_body_filter(ngx_http_request_t *r, ngx_chain_t *in)
{
    return ngx_http_hp_loans ? ngx_http_hp_hold_body(r, in)
                             : ngx_http_next_body_filter(r, in);
}


ngx_int_t
ngx_http_hp_loan_init(ngx_conf_t *cf)
{
    ngx_http_hp_note_modules(cf->cycle);

    ngx_http_next_header_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = ngx_http_hp_header_filter;

    ngx_http_next_body_filter = ngx_http_top_body_filter;
    ngx_http_top_body_filter = ngx_http_hp_body_filter;

    return NGX_OK;
}
