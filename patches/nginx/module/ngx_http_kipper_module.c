
/* Traps and lending for Debian's own nginx.  It has no directives. */


#include <ngx_http_kipper.h>


/* a bit for the length of "Sec-Fetch-Mode", and of "Upgrade-Insecure-Requests" */
#define NGX_HTTP_KIPPER_BROWSER_LENGTHS  ((1 << 14) | (1 << 25))


static ngx_int_t ngx_http_kipper_init(ngx_conf_t *cf);


const struct hp_lender  ngx_http_hp_lender = {
    .size = sizeof(struct hp_lender),
    .server = "nginx",
    .describe = ngx_http_hp_describe,
    .hold = ngx_http_hp_hold
};


static ngx_http_module_t  ngx_http_kipper_module_ctx = {
    .postconfiguration = ngx_http_kipper_init
};


ngx_module_t  ngx_http_kipper_module = {
    NGX_MODULE_V1,
    &ngx_http_kipper_module_ctx,           /* module context */
    NULL,                                  /* module directives */
    NGX_HTTP_MODULE,                       /* module type */
    NULL, NULL, NULL, NULL, NULL, NULL, NULL,
    NGX_MODULE_V1_PADDING
};


static void
ngx_http_kipper_has_session(void *data)
{
    /* only this function's address matters */
}


/* A connection has one only if it has carried what may be a browser's sign. */

static struct hp_session *
ngx_http_kipper_session(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t  *cln;

    for (cln = ngx_http_hp_connection(r)->pool->cleanup; cln; cln = cln->next) {
        if (cln->handler == ngx_http_kipper_has_session) {
            return cln->data;
        }
    }

    return NULL;
}


static void
ngx_http_kipper_note_headers(ngx_http_request_t *r)
{
    ngx_uint_t           i;
    ngx_list_part_t     *part;
    ngx_table_elt_t     *h;
    struct hp_session   *session;
    ngx_pool_cleanup_t  *cln;

    session = ngx_http_kipper_session(r);

    if (session == NULL) {
        cln = ngx_pool_cleanup_add(ngx_http_hp_connection(r)->pool,
                                   sizeof(struct hp_session));
        if (cln == NULL) {
            return;
        }

        cln->handler = ngx_http_kipper_has_session;
        session = cln->data;
        ngx_memzero(session, sizeof(struct hp_session));
    }

    for (part = &r->headers_in.headers.part; part; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {
            hp_session_header(session, (char *) h[i].key.data, h[i].key.len);
        }
    }
}


static void
ngx_http_kipper_prepare(void *request, struct hp_plan *plan)
{
    ngx_http_request_t  *r;

    r = ((ngx_http_request_t *) request)->main;

    hp_plan_session(plan, ngx_http_kipper_session(r));
    ngx_http_hp_plan_client(r, plan);
}


static void
ngx_http_kipper_body_read(ngx_http_request_t *r)
{
    r->phase_handler++;
    r->preserve_body = 1;
    r->write_event_handler = ngx_http_core_run_phases;

    ngx_http_core_run_phases(r);
}


/*
 * A stock nginx would discard the body on its way to a 404, so it is read
 * first.  Without a length, it could be over a limit that its location lacks.
 */

static ngx_int_t
ngx_http_kipper_read_body(ngx_http_request_t *r)
{
    off_t                      size;
    ngx_int_t                  rc;
    ngx_http_core_loc_conf_t  *clcf;

    clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
    size = r->headers_in.content_length_n;

    if (size <= 0 || size > HP_LOAN_MAX_BODY_BYTES
        || (clcf->client_max_body_size && size > clcf->client_max_body_size))
    {
        return NGX_DECLINED;
    }

    rc = ngx_http_read_client_request_body(r, ngx_http_kipper_body_read);

    if (rc >= NGX_HTTP_SPECIAL_RESPONSE) {
        return rc;
    }

    ngx_http_finalize_request(r, NGX_DONE);

    return NGX_DONE;
}


/* Kept out of line, so that an ordinary request saves fewer registers. */

__attribute__((noinline)) static ngx_int_t
ngx_http_kipper_look_closer(ngx_http_request_t *r, ngx_uint_t may_match)
{
    ngx_http_kipper_note_headers(r);

    return (may_match && ngx_http_hp_trap(r)) ? ngx_http_kipper_read_body(r)
                                              : NGX_DECLINED;
}


static ngx_int_t
ngx_http_kipper_handler(ngx_http_request_t *r)
{
    uint64_t    lengths;
    ngx_uint_t  may_match;

    if (r->internal) {
        return NGX_DECLINED;
    }

    lengths = 0;
    may_match = ngx_http_hp_sift(r, &lengths);

    return (may_match || (lengths & NGX_HTTP_KIPPER_BROWSER_LENGTHS))
           ? ngx_http_kipper_look_closer(r, may_match) : NGX_DECLINED;
}


static ngx_int_t
ngx_http_kipper_init(ngx_conf_t *cf)
{
    enum hp_status  status;

    /* a honey-patched nginx has all this built in */

    if (dlsym(RTLD_DEFAULT, "hp_fork")) {
        return NGX_OK;
    }

    status = hp_init_module(&ngx_http_hp_lender, ngx_http_kipper_prepare);

    if (status != HP_OK) {
        ngx_log_error(NGX_LOG_ERR, cf->log, 0, "traps are off: %s",
                      hp_status_text(status));
        return NGX_OK;
    }

    return ngx_http_hp_add_handler(cf, ngx_http_kipper_handler) == NGX_OK
           ? ngx_http_hp_loan_init(cf) : NGX_ERROR;
}
