
/* A lent request and its answer, between nginx's form and libhp's. */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


static ngx_uint_t  ngx_http_hp_may_edit;


ngx_connection_t *
ngx_http_hp_connection(ngx_http_request_t *r)
{
    return r->stream ? r->stream->connection->connection : r->connection;
}


/* The PROXY protocol names the client even where realip is not told to look. */

static struct sockaddr *
ngx_http_hp_client_address(ngx_http_request_t *r)
{
    ngx_addr_t             addr;
    ngx_proxy_protocol_t  *pp;

    pp = ngx_http_hp_connection(r)->proxy_protocol;

    if (pp == NULL
        || ngx_parse_addr(r->pool, &addr, pp->src_addr.data, pp->src_addr.len)
           != NGX_OK)
    {
        return r->connection->sockaddr;
    }

    ngx_inet_set_port(addr.sockaddr, pp->src_port);

    return addr.sockaddr;
}


void
ngx_http_hp_plan_client(ngx_http_request_t *r, struct hp_plan *plan)
{
    ngx_connection_t  *c;

    c = ngx_http_hp_connection(r);

    hp_plan_describe(plan, (char *) r->headers_in.server.data,
                     r->headers_in.server.len,
                     (char *) r->request_line.data, r->request_line.len);
    hp_plan_client(plan, c->fd, c->ssl ? c->ssl->connection : NULL,
                   ngx_http_hp_client_address(r));
    hp_plan_source(plan, ngx_http_realip_look_ahead(r));
}


/*
 * No built-in module adds to a request's headers, nor does Kipper's own for
 * stock nginx, but any other that is loaded may.
 */

void
ngx_http_hp_note_modules(ngx_cycle_t *cycle)
{
    ngx_uint_t  i, known;

    for (known = 0; ngx_modules[known]; known++) { /* void */ }

    for (i = 0; i < cycle->modules_n; i++) {
        known += ngx_strcmp(cycle->modules[i]->name,
                            "ngx_http_kipper_module") == 0;
    }

    /* it stays set, as a master goes back to its old modules after an error */

    ngx_http_hp_may_edit |= cycle->modules_n > known;
}


void
ngx_http_hp_describe(void *request, struct hp_loan *loan)
{
    ngx_uint_t           i;
    ngx_list_part_t     *part;
    ngx_table_elt_t     *h;
    ngx_http_request_t  *r;

    r = ((ngx_http_request_t *) request)->main;

    hp_loan_line(loan, (char *) r->request_line.data, r->request_line.len);

    for (part = &r->headers_in.headers.part; part; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {
            hp_loan_header(loan, (char *) h[i].key.data, h[i].key.len,
                           (char *) h[i].value.data, h[i].value.len);
        }
    }

    if (ngx_http_hp_may_edit) {
        hp_loan_edited(loan);
    }
}


static ngx_int_t
ngx_http_hp_copy_file(ngx_buf_t *b, struct hp_loan *loan)
{
    off_t    at;
    u_char   piece[4096];
    ssize_t  n;

    for (at = b->file_pos; at < b->file_last; at += n) {
        n = pread(b->file->fd, piece,
                  ngx_min(b->file_last - at, (off_t) sizeof(piece)), at);

        if (n <= 0 || hp_loan_body(loan, piece, n) != 0) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


/* Fails unless nginx still has the whole body. */

ngx_int_t
ngx_http_hp_copy_body(ngx_http_request_t *r, struct hp_loan *loan)
{
    off_t         size;
    ngx_buf_t    *b;
    ngx_chain_t  *cl;

    if (r->request_body == NULL) {
        return (r->headers_in.content_length_n > 0 || r->headers_in.chunked
                || r->discard_body) ? NGX_ERROR : NGX_OK;
    }

    size = 0;

    for (cl = r->request_body->bufs; cl; cl = cl->next) {
        b = cl->buf;
        size += ngx_buf_size(b);

        if (ngx_buf_in_memory(b)
            ? hp_loan_body(loan, b->pos, b->last - b->pos) != 0
            : ngx_http_hp_copy_file(b, loan) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return (size >= r->headers_in.content_length_n && !r->reading_body)
           ? NGX_OK : NGX_ERROR;
}


static void
ngx_http_hp_set_text(ngx_str_t *s, const char *text)
{
    s->data = (u_char *) text;
    s->len = ngx_strlen(text);
}


/* Nothing of production's answer is left, as a cookie or its length. */

ngx_int_t
ngx_http_hp_set_headers(ngx_http_request_t *r, const struct hp_answer *answer)
{
    size_t            i;
    ngx_table_elt_t  *h;

    ngx_http_clean_header(r);

    r->err_status = 0;
    r->expect_trailers = 0;
    r->gzip_vary = 0;
    r->header_only = 0;

    r->headers_out.status = answer->status;
    r->headers_out.content_length_n = answer->length;
    ngx_http_hp_set_text(&r->headers_out.content_type, answer->type);

    for (i = 0; i < answer->header_count; i++) {
        h = ngx_list_push(&r->headers_out.headers);
        if (h == NULL) {
            return NGX_ERROR;
        }

        ngx_memzero(h, sizeof(ngx_table_elt_t));
        h->hash = 1;
        ngx_http_hp_set_text(&h->key, answer->headers[i].name);
        ngx_http_hp_set_text(&h->value, answer->headers[i].value);
    }

    return NGX_OK;
}
