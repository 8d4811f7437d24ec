
/* Which files a request may be asking for, if an intruder has written them. */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


/* Asks about the file that this location would take the URI to mean. */

static ngx_uint_t
ngx_http_hp_try_uri(ngx_http_request_t *r, void **loc_conf, ngx_str_t uri)
{
    void       **current_conf;
    size_t       root;
    u_char      *last;
    ngx_str_t    path, current_uri;

    current_conf = r->loc_conf;
    current_uri = r->uri;
    r->loc_conf = loc_conf;
    r->uri = uri;

    last = ngx_http_map_uri_to_path(r, &path, &root, 0);

    r->loc_conf = current_conf;
    r->uri = current_uri;

    return last && hp_lend_written(r, ngx_http_realip_look_ahead(r),
                                   (char *) path.data);
}


static ngx_int_t
ngx_http_hp_first_uri(ngx_http_request_t *r, ngx_str_t *uri)
{
    u_char  *from, *to;

    from = r->unparsed_uri.data;
    to = uri->data = ngx_pnalloc(r->pool, r->unparsed_uri.len);

    if (to == NULL) {
        return NGX_ERROR;
    }

    ngx_unescape_uri(&to, &from, r->unparsed_uri.len, NGX_UNESCAPE_URI);

    /* that call stops after a question mark */

    uri->len = to - uri->data - (to > uri->data && to[-1] == '?');

    return NGX_OK;
}


void
ngx_http_hp_lend_written(ngx_http_request_t *r)
{
    ngx_str_t                  uri;
    ngx_http_core_srv_conf_t  *cscf;
    ngx_http_core_loc_conf_t  *clcf, *server;

    if (r->uri.len == 0 || hp_in_decoy()) {
        return;
    }

    clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);

    /* an alias fits only the URI that its location matched */

    if ((!clcf->alias || r->valid_location)
        && ngx_http_hp_try_uri(r, r->loc_conf, r->uri))
    {
        return;
    }

    /* an error page or a front controller has taken the URI's place */

    if (!r->internal || ngx_http_hp_first_uri(r, &uri) != NGX_OK
        || (!clcf->alias && ngx_http_hp_try_uri(r, r->loc_conf, uri)))
    {
        return;
    }

    cscf = ngx_http_get_module_srv_conf(r, ngx_http_core_module);
    server = cscf->ctx->loc_conf[ngx_http_core_module.ctx_index];

    if (server->root.data != clcf->root.data) {
        (void) ngx_http_hp_try_uri(r, cscf->ctx->loc_conf, uri);
    }
}
