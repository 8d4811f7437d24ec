/* Traps and lending for Debian's own Apache. It has no directives. */

#include "ap_hp.h"

#include "http_log.h"
#include "http_protocol.h"
#include "http_ssl.h"

#include <dlfcn.h>

#pragma GCC visibility push(default)
APLOG_USE_MODULE(kipper);
#pragma GCC visibility pop

/* HTTP/2's streams have none, as several threads would share it. */
ap_hp_client_t *ap_hp_client(conn_rec *c)
{
    ap_hp_client_t *client;

    if (c->master) {
        return NULL;
    }
    client = ap_get_module_config(c->conn_config, &kipper_module);
    if (!client) {
        client = apr_pcalloc(c->pool, sizeof(*client));
        ap_set_module_config(c->conn_config, &kipper_module, client);
    }
    return client;
}

/* For a loan, libhp looks only at whether there is a TLS object. */
static void prepare(void *request, struct hp_plan *plan)
{
    request_rec *r = request;

    ap_hp_plan_client(r, ap_ssl_conn_is_ssl(r->connection) ? r : NULL, plan);
}

const struct hp_lender ap_hp_lender = {
    .size = sizeof(struct hp_lender),
    .server = "apache",
    .describe = ap_hp_describe,
    .hold = ap_hp_hold
};

static void register_hooks(apr_pool_t *p)
{
    enum hp_status status;

    /* A honey-patched Apache has all this built in. */
    if (dlsym(RTLD_DEFAULT, "hp_fork")) {
        return;
    }
    status = hp_init_module(&ap_hp_lender, prepare);
    if (status != HP_OK) {
        ap_log_perror(APLOG_MARK, APLOG_ERR, 0, p, "traps are off: %s",
                      hp_status_text(status));
        return;
    }
    ap_hp_register_notes();
    ap_hp_register_lending();
    ap_hook_post_read_request(ap_hp_note_headers, NULL, NULL, APR_HOOK_REALLY_FIRST - 1);
}

module AP_MODULE_DECLARE_DATA kipper_module = {
    STANDARD20_MODULE_STUFF,
    .register_hooks = register_hooks
};
