
/* A request, as libhp matches it against the traps. */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


static struct hp_text
ngx_http_hp_text(u_char *start, u_char *end)
{
    return (struct hp_text) { (char *) start, end - start };
}


static struct hp_request
ngx_http_hp_parts(ngx_http_request_t *r)
{
    u_char             *query;
    struct hp_request   parts;

    ngx_memzero(&parts, sizeof(parts));

    parts.method = (struct hp_text) { (char *) r->method_name.data,
                                      r->method_name.len };
    parts.site = (struct hp_text) { (char *) r->headers_in.server.data,
                                    r->headers_in.server.len };
    parts.path = (struct hp_text) { (char *) r->uri.data, r->uri.len };

    /* nginx finds no query behind a path that it refuses */

    query = ngx_strlchr(r->uri_start, r->uri_end, '?');

    if (query) {
        parts.query = ngx_http_hp_text(query + 1, r->uri_end);
    }

    parts.raw_path = ngx_http_hp_text(r->uri_start, query ? query : r->uri_end);

    if (parts.raw_path.length == parts.path.length) {
        parts.raw_path.length = 0;
    }

    return parts;
}


ngx_uint_t
ngx_http_hp_trap(ngx_http_request_t *r)
{
    struct hp_request  parts;

    parts = ngx_http_hp_parts(r);

    return hp_trap(r, &parts);
}


ngx_uint_t
ngx_http_hp_is_refused_probe(ngx_http_request_t *r)
{
    struct hp_request  parts;

    if (r->uri.len || r->method_name.len == 0 || r->uri_start == NULL
        || r->http_version < NGX_HTTP_VERSION_10
        || r->http_version >= NGX_HTTP_VERSION_20
        || r->headers_in.headers.last)
    {
        return 0;
    }

    parts = ngx_http_hp_parts(r);

    return hp_trap_matches(NULL, &parts);
}


/* A later handler of a phase runs sooner, and realip has had its turn. */

ngx_int_t
ngx_http_hp_add_handler(ngx_conf_t *cf, ngx_http_handler_pt handler)
{
    ngx_http_handler_pt        *h;
    ngx_http_core_main_conf_t  *cmcf;

    cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);

    h = ngx_array_push(&cmcf->phases[NGX_HTTP_SERVER_REWRITE_PHASE].handlers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = handler;

    return NGX_OK;
}
