
/* Production's side of a hand-off: what moves, and letting go of it. */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>
#include <ngx_http_v2_module.h>


static void ngx_http_hp_prepare(void *request, struct hp_plan *plan);
static void ngx_http_hp_release(void *request);
static ngx_int_t ngx_http_hp_init(ngx_conf_t *cf);


const struct hp_adapter  ngx_http_hp_adapter = {
    sizeof(struct hp_adapter),
    8192,                                  /* stack depth */
    1,                                     /* reaps children */
    ngx_http_hp_prepare,
    ngx_http_hp_release,
    ngx_http_hp_resume,
    ngx_http_hp_serve
};


const struct hp_lender  ngx_http_hp_lender = {
    sizeof(struct hp_lender),
    "nginx",
    ngx_http_hp_describe,
    ngx_http_hp_hold,
    ngx_http_hp_adopt
};


static ngx_http_module_t  ngx_http_hp_loan_module_ctx = {
    .postconfiguration = ngx_http_hp_init
};


ngx_module_t  ngx_http_hp_loan_module = {
    NGX_MODULE_V1,
    &ngx_http_hp_loan_module_ctx,          /* module context */
    NULL,                                  /* module directives */
    NGX_HTTP_MODULE,                       /* module type */
    NULL, NULL, NULL, NULL, NULL, NULL, NULL,
    NGX_MODULE_V1_PADDING
};


/* All HTTP/2 clients read into one buffer.  This is who filled it last. */

static struct {
    ngx_atomic_uint_t   number;
    u_char             *start;
    u_char             *end;
} ngx_http_hp_v2_input;


static ngx_int_t
ngx_http_hp_handler(ngx_http_request_t *r)
{
    uint64_t  unused = 0;

    if (!r->internal && ngx_http_hp_sift(r, &unused)) {
        (void) ngx_http_hp_trap(r);
    }

    return NGX_DECLINED;
}


static ngx_int_t
ngx_http_hp_init(ngx_conf_t *cf)
{
    return ngx_http_hp_add_handler(cf, ngx_http_hp_handler) == NGX_OK
           ? ngx_http_hp_loan_init(cf) : NGX_ERROR;
}


ngx_uint_t
ngx_http_hp_reenter(ngx_event_t *ev, ngx_event_handler_pt handler)
{
    ngx_connection_t  *c;

    c = ev->data;

    return ngx_hp_reenter(ngx_http_hp_connection(c->data), handler, ev);
}


void
ngx_http_hp_note_headers(ngx_http_request_t *r)
{
    ngx_uint_t        i;
    ngx_list_part_t  *part;
    ngx_table_elt_t  *h;
    ngx_hp_client_t  *client;

    client = ngx_hp_client(ngx_http_hp_connection(r));

    if (client == NULL) {
        return;
    }

    for (part = &r->headers_in.headers.part; part; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {
            hp_session_header(&client->session, (char *) h[i].key.data,
                              h[i].key.len);
        }
    }

    /* HTTP/2 holds cookies apart until the header block is complete */

    if (r->stream && r->stream->cookies) {
        hp_session_header(&client->session, "cookie", sizeof("cookie") - 1);
    }
}


void
ngx_http_hp_note_forwarded(ngx_http_request_t *r)
{
    ngx_hp_client_t  *client;

    client = ngx_hp_client(ngx_http_hp_connection(r));

    if (client) {
        hp_session_forwarded(&client->session);
    }
}


void
ngx_http_hp_note_v2_input(ngx_connection_t *c, u_char *buffer, size_t size,
    u_char *end)
{
    ngx_http_hp_v2_input.number = c->number;
    ngx_http_hp_v2_input.start = buffer;
    ngx_http_hp_v2_input.end = end;

    /* nginx 1.22 saves bytes from past the end, which are another client's */

    ngx_memzero(end, ngx_min(NGX_HTTP_V2_STATE_BUFFER_SIZE,
                             buffer + size - end));
}


ngx_int_t
ngx_http_hp_warm_up(ngx_cycle_t *cycle)
{
    ngx_http_v2_main_conf_t  *h2mcf;

    h2mcf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_v2_module);

    if (h2mcf == NULL) {
        return NGX_DECLINED;
    }

    h2mcf->recv_buffer = ngx_palloc(cycle->pool, h2mcf->recv_buffer_size);

    return h2mcf->recv_buffer ? NGX_OK : NGX_ERROR;
}


static void
ngx_http_hp_asked(void *patch)
{
    /* only this function's address matters */
}


enum hp_result
ngx_http_hp_fork_once(const char *patch, ngx_http_request_t *r)
{
    ngx_pool_cleanup_t  *cln;

    /* a cleanup, unlike a module's context, outlives internal redirects */

    for (cln = r->pool->cleanup; cln; cln = cln->next) {
        if (cln->handler == ngx_http_hp_asked
            && ngx_strcmp(cln->data, patch) == 0)
        {
            return hp_flaw_open(patch) ? HP_DECOY : HP_REJECT;
        }
    }

    cln = ngx_pool_cleanup_add(r->pool, 0);
    if (cln == NULL) {
        return HP_REJECT;
    }

    cln->handler = ngx_http_hp_asked;
    cln->data = (void *) patch;

    return hp_fork(patch, r);
}


ngx_uint_t
ngx_http_hp_divert(const char *patch, ngx_http_request_t *r)
{
    if (ngx_http_hp_fork_once(patch, r) != HP_DETACHED) {
        return 0;
    }

    ngx_http_finalize_request(r, NGX_ERROR);

    return 1;
}


static void
ngx_http_hp_plan_file(ngx_http_request_t *r, ngx_pool_cleanup_file_t *file,
    ngx_uint_t named, struct hp_plan *plan)
{
    ngx_temp_file_t  *body;

    body = r->request_body ? r->request_body->temp_file : NULL;

    if (body && body->file.fd == file->fd) {
        hp_plan_file(plan, file->fd, named ? (char *) file->name : NULL);

    } else if (r->header_sent && r->allow_ranges && r->postponed == NULL) {
        /* the client may ask for any byte of this file */
        hp_plan_file(plan, file->fd, NULL);

    } else {
        hp_plan_refuse(plan, "a request holds a file that is not the client's");
    }
}


static void
ngx_http_hp_plan_request(ngx_http_request_t *r, struct hp_plan *plan)
{
    ngx_pool_cleanup_t  *cln;

    ngx_http_hp_note_headers(r);
    (void) ngx_http_realip_look_ahead(r);

    if (r->blocked) {
        hp_plan_refuse(plan, "a request is waiting for a thread");
    }

    for (cln = r->pool->cleanup; cln; cln = cln->next) {

        if (cln->handler == ngx_hp_pinned) {
            hp_plan_refuse(plan, cln->data);

        } else if (cln->handler == ngx_pool_cleanup_file) {
            ngx_http_hp_plan_file(r, cln->data, 0, plan);

        } else if (cln->handler == ngx_pool_delete_file) {
            ngx_http_hp_plan_file(r, cln->data, 1, plan);
        }
    }
}


/* The timer tree and the posted queues stay behind, so list their members. */

static void
ngx_http_hp_plan_events(ngx_connection_t *c, ngx_array_t *pending,
    struct hp_plan *plan)
{
    ngx_event_t  **p;

    p = ngx_array_push_n(pending, 2);
    if (p == NULL) {
        hp_plan_refuse(plan, "out of memory");
        return;
    }

    p[0] = c->read;
    p[1] = c->write;
}


static void
ngx_http_hp_plan_streams(ngx_http_v2_connection_t *h2c, ngx_array_t *pending,
    struct hp_plan *plan)
{
    ngx_uint_t               i;
    ngx_http_request_t      *r;
    ngx_http_v2_node_t      *node;
    ngx_http_v2_srv_conf_t  *h2scf;

    h2scf = ngx_http_get_module_srv_conf(h2c->http_connection->conf_ctx,
                                         ngx_http_v2_module);

    for (i = 0; i <= h2scf->streams_index_mask; i++) {
        for (node = h2c->streams_index[i]; node; node = node->index) {
            if (node->stream == NULL) {
                continue;
            }

            r = node->stream->request;
            ngx_http_hp_plan_events(r->connection, pending, plan);
            ngx_http_hp_plan_request(r, plan);
        }
    }

    if (ngx_http_hp_v2_input.number == h2c->connection->number) {
        hp_plan_keep(plan, ngx_http_hp_v2_input.start,
                     ngx_http_hp_v2_input.end - ngx_http_hp_v2_input.start);
    }
}


static void
ngx_http_hp_prepare(void *request, struct hp_plan *plan)
{
    ngx_array_t         *pending;
    ngx_hp_client_t     *client;
    ngx_connection_t    *c;
    ngx_http_request_t  *r;

    r = ((ngx_http_request_t *) request)->main;
    c = ngx_http_hp_connection(r);

    client = ngx_hp_client(c);
    hp_plan_session(plan, client ? &client->session : NULL);

    if (r->http_version > NGX_HTTP_VERSION_20) {
        hp_plan_refuse(plan, "HTTP/3 connections share one UDP socket");
    }

    ngx_http_hp_plan_client(r, plan);

    if (!(ngx_event_flags & NGX_USE_EPOLL_EVENT)) {
        hp_plan_refuse(plan, "nginx is not using epoll");
    }

    pending = ngx_array_create(r->pool, 4, sizeof(ngx_event_t *));
    if (pending == NULL) {
        hp_plan_refuse(plan, "out of memory");
        return;
    }

    hp_plan_save(plan, pending);
    hp_plan_keep(plan, c, sizeof(ngx_connection_t));
    hp_plan_keep(plan, c->read, sizeof(ngx_event_t));
    hp_plan_keep(plan, c->write, sizeof(ngx_event_t));
    ngx_http_hp_plan_events(c, pending, plan);

    if (r->stream) {
        ngx_http_hp_plan_streams(r->stream->connection, pending, plan);

    } else {
        ngx_http_hp_plan_request(r, plan);
    }
}


static void
ngx_http_hp_release(void *request)
{
    ngx_connection_t    *c;
    ngx_http_request_t  *r;

    r = ((ngx_http_request_t *) request)->main;
    c = ngx_http_hp_connection(r);

    ngx_hp_client(c)->detached = 1;

    if (c->read->active || c->write->active) {
        (void) ngx_del_conn(c, 0);
    }

    c->error = 1;
    r->connection->error = 1;

    /* the access log shows 444, "closed without an answer" */
    r->err_status = NGX_HTTP_CLOSE;

    if (r->stream) {
        c->close = 1;
        ngx_post_event(c->read, &ngx_posted_events);
    }
}
