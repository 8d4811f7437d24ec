
/*
 * nginx refuses a path that climbs too high as soon as it has the request line.
 * This reads the rest of such a request, for its loan alone: nginx acts on none
 * of it, and closes the connection afterwards.
 */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


#define NGX_HTTP_HP_REST_SIZE     65536
#define NGX_HTTP_HP_REST_TIMEOUT  5000


typedef struct {
    ngx_buf_t                  *rest;
    ngx_http_event_handler_pt   done;
    ngx_uint_t                  has_headers;  /* unsigned  has_headers:1; */
    off_t                       body_size;    /* negative if it is not known */
} ngx_http_hp_unread_t;


static void
ngx_http_hp_unread(void *data)
{
    /* only this function's address matters */
}


static ngx_int_t
ngx_http_hp_add_header(ngx_http_request_t *r, ngx_http_hp_unread_t *ctx)
{
    ngx_table_elt_t  *h;

    h = ngx_list_push(&r->headers_in.headers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    ngx_memzero(h, sizeof(ngx_table_elt_t));

    h->hash = r->header_hash;
    h->key.data = h->lowcase_key = r->header_name_start;
    h->key.len = r->header_name_end - r->header_name_start;
    h->value.data = r->header_start;
    h->value.len = r->header_end - r->header_start;

    *r->header_name_end = '\0';
    *r->header_end = '\0';

    if (ngx_strcasecmp(h->key.data, (u_char *) "Content-Length") == 0) {
        ctx->body_size = ngx_atoof(h->value.data, h->value.len);
    }

    return ngx_strcasecmp(h->key.data, (u_char *) "Transfer-Encoding") == 0
           ? NGX_ERROR : NGX_OK;
}


/* Sets r->request_body once all is there. */

static ngx_int_t
ngx_http_hp_parse_rest(ngx_http_request_t *r, ngx_http_hp_unread_t *ctx)
{
    ngx_int_t     rc;
    ngx_chain_t  *body;

    while (!ctx->has_headers) {
        rc = ngx_http_parse_header_line(r, ctx->rest, 1);

        if (rc == NGX_AGAIN) {
            return NGX_AGAIN;
        }

        ctx->has_headers = (rc == NGX_HTTP_PARSE_HEADER_DONE);

        if (!ctx->has_headers
            && (rc != NGX_OK || ngx_http_hp_add_header(r, ctx) != NGX_OK))
        {
            return NGX_ERROR;
        }
    }

    if (ctx->body_size < 0 || ctx->body_size > ctx->rest->end - ctx->rest->pos) {
        return NGX_ERROR;
    }

    if (ctx->body_size > ctx->rest->last - ctx->rest->pos) {
        return NGX_AGAIN;
    }

    body = ngx_alloc_chain_link(r->pool);
    if (body == NULL) {
        return NGX_ERROR;
    }

    ctx->rest->last = ctx->rest->pos + ctx->body_size;
    body->buf = ctx->rest;
    body->next = NULL;

    r->request_body = ngx_pcalloc(r->pool, sizeof(ngx_http_request_body_t));
    if (r->request_body == NULL) {
        return NGX_ERROR;
    }

    r->request_body->bufs = body;

    return NGX_OK;
}


static void
ngx_http_hp_read_more(ngx_http_request_t *r)
{
    ssize_t                n;
    ngx_buf_t             *b;
    ngx_connection_t      *c;
    ngx_pool_cleanup_t    *cln;
    ngx_http_hp_unread_t  *ctx;

    for (cln = r->pool->cleanup; cln->handler != ngx_http_hp_unread;
         cln = cln->next)
    { /* void */ }

    ctx = cln->data;
    b = ctx->rest;
    c = r->connection;

    while (ngx_http_hp_parse_rest(r, ctx) == NGX_AGAIN
           && b->last < b->end && !c->read->timedout)
    {
        n = c->recv(c, b->last, b->end - b->last);

        if (n == NGX_AGAIN && ngx_handle_read_event(c->read, 0) == NGX_OK) {
            return;
        }

        if (n <= 0) {
            break;
        }

        b->last += n;
    }

    if (c->read->timer_set) {
        ngx_del_timer(c->read);
    }

    c->read->timedout = 0;
    r->read_event_handler = ngx_http_block_reading;

    ctx->done(r);
}


void
ngx_http_hp_read_rest(ngx_http_request_t *r, ngx_http_event_handler_pt done)
{
    size_t                 size;
    ngx_buf_t             *b;
    ngx_pool_cleanup_t    *cln;
    ngx_http_hp_unread_t  *ctx;

    size = r->header_in->last - r->header_in->pos;

    b = ngx_create_temp_buf(r->pool, ngx_max(size, NGX_HTTP_HP_REST_SIZE));
    cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_hp_unread_t));

    if (b == NULL || cln == NULL
        || ngx_list_init(&r->headers_in.headers, r->pool, 20,
                         sizeof(ngx_table_elt_t))
           != NGX_OK)
    {
        done(r);
        return;
    }

    b->last = ngx_cpymem(b->last, r->header_in->pos, size);

    ctx = cln->data;
    *ctx = (ngx_http_hp_unread_t) { .rest = b, .done = done };
    cln->handler = ngx_http_hp_unread;

    r->read_event_handler = ngx_http_hp_read_more;
    ngx_add_timer(r->connection->read, NGX_HTTP_HP_REST_TIMEOUT);

    ngx_http_hp_read_more(r);
}
