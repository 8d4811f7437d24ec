
/* The version that the server poses as, where server_tokens is on. */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>
#include <nginx.h>


#define NGX_HTTP_HP_MAX_VERSION_LEN  15


ngx_http_hp_banner_t  ngx_http_hp_banner = {
    ngx_null_string,
    ngx_string("Server: " NGINX_VER CRLF),
    ngx_null_string
};


void
ngx_http_hp_init_banner(ngx_log_t *log)
{
    char                  *version;
    ngx_http_hp_banner_t  *b;

    static u_char  text[256];

    version = getenv("HP_BANNER_VERSION");

    if (version == NULL || *version == '\0') {
        return;
    }

    if (ngx_strlen(version) > NGX_HTTP_HP_MAX_VERSION_LEN
        || version[strspn(version, "0123456789.")])
    {
        ngx_log_error(NGX_LOG_ERR, log, 0,
                      "HP_BANNER_VERSION is not like 1.4.0, and is ignored");
        return;
    }

    b = &ngx_http_hp_banner;

    b->name.data = text;
    b->line.data = ngx_sprintf(b->name.data, "nginx/%s", version);
    b->name.len = b->line.data - b->name.data;

    b->tail.data = ngx_sprintf(b->line.data, "Server: %V" CRLF, &b->name);
    b->line.len = b->tail.data - b->line.data;

    b->tail.len = ngx_sprintf(b->tail.data, "<hr><center>%V</center>" CRLF
                              "</body>" CRLF "</html>" CRLF, &b->name)
                  - b->tail.data;
}


/* HTTP/2 and HTTP/3 have the real version compiled in, unless given a header. */

ngx_int_t
ngx_http_hp_add_banner(ngx_http_request_t *r)
{
    ngx_table_elt_t           *h;
    ngx_http_core_loc_conf_t  *clcf;

    clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);

    if (ngx_http_hp_banner.name.len == 0
        || r->http_version < NGX_HTTP_VERSION_20
        || r->headers_out.server
        || clcf->server_tokens != NGX_HTTP_SERVER_TOKENS_ON)
    {
        return NGX_OK;
    }

    h = ngx_list_push(&r->headers_out.headers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    ngx_memzero(h, sizeof(ngx_table_elt_t));

    h->hash = 1;
    ngx_str_set(&h->key, "Server");
    h->value = ngx_http_hp_banner.name;
    r->headers_out.server = h;

    return NGX_OK;
}
