
/*
 * The secrets that nginx holds outside OpenSSL.  They are listed in the
 * configuration's pool, so a worker knows of no earlier configuration's.
 */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


typedef struct {
    ngx_str_t   value;
    ngx_uint_t  random;  /* unsigned  random:1; */
} ngx_hp_secret_t;


static void
ngx_hp_secret_cleanup(void *secret)
{
    /* only this function's address matters */
}


static ngx_int_t
ngx_hp_add_secret(ngx_conf_t *cf, u_char *data, size_t len, ngx_uint_t random)
{
    ngx_hp_secret_t     *secret;
    ngx_pool_cleanup_t  *cln;

    cln = ngx_pool_cleanup_add(cf->cycle->pool, sizeof(ngx_hp_secret_t));
    if (cln == NULL) {
        return NGX_ERROR;
    }

    cln->handler = ngx_hp_secret_cleanup;

    secret = cln->data;
    secret->value.data = data;
    secret->value.len = len;
    secret->random = random;

    return NGX_OK;
}


ngx_int_t
ngx_hp_pass_phrase(ngx_conf_t *cf, u_char *data, size_t len)
{
    return ngx_hp_add_secret(cf, data, len, 0);
}


ngx_int_t
ngx_hp_ticket_key(ngx_conf_t *cf, u_char *hmac_key, u_char *aes_key,
    size_t file_size)
{
    size_t  len;

    /* the file holds a name of 16 bytes, which clients see, and both keys */
    len = (file_size - 16) / 2;

    if (ngx_hp_add_secret(cf, hmac_key, len, 1) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_hp_add_secret(cf, aes_key, len, 1);
}


#if (NGX_HTTP_V3)

static void
ngx_hp_declare_quic_keys(ngx_cycle_t *cycle)
{
    ngx_uint_t                   i;
    ngx_http_conf_ctx_t         *ctx;
    ngx_http_v3_srv_conf_t      *h3scf;
    ngx_http_core_srv_conf_t   **cscfp;
    ngx_http_core_main_conf_t   *cmcf;

    /* the http block may name a host key that every server overrides */

    ctx = (ngx_http_conf_ctx_t *) ngx_get_conf(cycle->conf_ctx,
                                               ngx_http_module);
    h3scf = ngx_http_get_module_srv_conf(ctx, ngx_http_v3_module);
    (void) hp_erase(h3scf->quic.host_key.data, h3scf->quic.host_key.len);

    cmcf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_core_module);
    cscfp = cmcf->servers.elts;

    for (i = 0; i < cmcf->servers.nelts; i++) {
        h3scf = ngx_http_get_module_srv_conf(cscfp[i]->ctx, ngx_http_v3_module);

        (void) hp_erase(h3scf->quic.host_key.data, h3scf->quic.host_key.len);
        (void) hp_secret(h3scf->quic.av_token_key, NGX_QUIC_AV_KEY_LEN);
        (void) hp_secret(h3scf->quic.sr_token_key, NGX_QUIC_SR_KEY_LEN);
    }
}

#endif


void
ngx_hp_declare_secrets(ngx_cycle_t *cycle)
{
    ngx_hp_secret_t     *secret;
    ngx_pool_cleanup_t  *cln;

    for (cln = cycle->pool->cleanup; cln; cln = cln->next) {

        if (cln->handler != ngx_hp_secret_cleanup) {
            continue;
        }

        secret = cln->data;

        if (secret->random) {
            (void) hp_secret(secret->value.data, secret->value.len);

        } else {
            (void) hp_erase(secret->value.data, secret->value.len);
        }
    }

#if (NGX_HTTP_V3)
    ngx_hp_declare_quic_keys(cycle);
#endif
}
