
/* Lending and traps.  The module for stock nginx is built from these too. */


#ifndef _NGX_HTTP_HP_LOAN_H_INCLUDED_
#define _NGX_HTTP_HP_LOAN_H_INCLUDED_


#include <hp.h>


/* the client's own connection, not an HTTP/2 stream's stand-in */
ngx_connection_t *ngx_http_hp_connection(ngx_http_request_t *r);

ngx_int_t ngx_http_hp_loan_init(ngx_conf_t *cf);
int ngx_http_hp_hold(void *request, struct hp_loan *loan);

/* whether a body that nginx is about to discard is wanted for a loan */
ngx_uint_t ngx_http_hp_keeps_body(ngx_http_request_t *r);

void ngx_http_hp_lend_written(ngx_http_request_t *r);

void ngx_http_hp_plan_client(ngx_http_request_t *r, struct hp_plan *plan);
void ngx_http_hp_note_modules(ngx_cycle_t *cycle);
void ngx_http_hp_describe(void *request, struct hp_loan *loan);
ngx_int_t ngx_http_hp_copy_body(ngx_http_request_t *r, struct hp_loan *loan);
ngx_int_t ngx_http_hp_set_headers(ngx_http_request_t *r,
    const struct hp_answer *answer);

/* has the handler run for each request, before any rewrite */
ngx_int_t ngx_http_hp_add_handler(ngx_conf_t *cf, ngx_http_handler_pt handler);

/* returns 1 if the request has set off a trap, and has a loan */
ngx_uint_t ngx_http_hp_trap(ngx_http_request_t *r);

/* for a request whose path nginx has refused, before reading its headers */
ngx_uint_t ngx_http_hp_is_refused_probe(ngx_http_request_t *r);
void ngx_http_hp_read_rest(ngx_http_request_t *r,
    ngx_http_event_handler_pt done);


/*
 * Whether ngx_http_hp_trap() need be called.  It also sets a bit in "lengths"
 * for the length of each header's name, modulo 64.
 */

static ngx_inline ngx_uint_t
ngx_http_hp_sift(ngx_http_request_t *r, uint64_t *lengths)
{
    ngx_uint_t        found;
    const u_char     *starts;
    ngx_table_elt_t  *h, *last;

    starts = hp_trap_sift((char *) r->uri.data, r->uri.len,
                          (char *) r->args.data, r->args.len);

    if (starts == NULL || r->uri.data != r->uri_start
        || r->headers_in.headers.part.next)
    {
        *lengths = -1;
        return 1;
    }

    found = 0;
    h = r->headers_in.headers.part.elts;

    for (last = h + r->headers_in.headers.part.nelts; h < last; h++) {
        found |= starts[h->value.data[0]];
        *lengths |= (uint64_t) 1 << (h->key.len & 63);
    }

    return found;
}


extern const struct hp_lender  ngx_http_hp_lender;


#endif /* _NGX_HTTP_HP_LOAN_H_INCLUDED_ */
