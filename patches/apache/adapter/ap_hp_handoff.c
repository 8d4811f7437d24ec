/* Both sides of a hand-off: letting go of a connection, and serving it on. */

#include "ap_hp.h"

#include "http_config.h"
#include "http_connection.h"
#include "http_core.h"
#include "http_ssl.h"
#include "util_filter.h"

/* The decoy's one connection */
static conn_rec *served;

/* Not ap_flush_conn(), which also ends TLS. */
static apr_status_t flush(conn_rec *c)
{
    apr_bucket_brigade *bb = apr_brigade_create(c->pool, c->bucket_alloc);
    apr_status_t rv;

    APR_BRIGADE_INSERT_TAIL(bb, apr_bucket_flush_create(c->bucket_alloc));
    rv = ap_pass_brigade(c->output_filters, bb);
    apr_brigade_destroy(bb);
    return rv;
}

static int map_is_not(const char *args, const char *type, apr_pool_t *p)
{
    ap_getword_conf(p, &args);
    return ap_cstr_casecmpn(ap_getword_conf(p, &args), type, strlen(type)) != 0;
}

/* These are read into the request's own pool, and may hold credentials. */
static int has_read_private_files(request_rec *r)
{
    const struct htaccess_result *read;

    for (read = r->htaccess; read; read = read->next) {
        if (read->htaccess) {
            return 1;
        }
    }
    return r->filename
           && ap_hp_configured(ap_conftree, "RewriteMap", map_is_not, "int:", r->pool);
}

static int is_proxying(request_rec *r)
{
    void *proxying = NULL;

    apr_pool_userdata_get(&proxying, AP_HP_PROXYING_KEY, r->pool);
    return proxying != NULL;
}

static void prepare(void *request, struct hp_plan *plan)
{
    request_rec *r = request;
    conn_rec *c = r->connection->master ? r->connection->master : r->connection;
    ap_hp_client_t *client = NULL;

    ap_hp_drop_trap(r);
    if (r->connection->master) {
        hp_plan_refuse(plan, "Apache's HTTP/2 streams run apart from their connection");
    }
    else if (!(client = ap_hp_client(c))) {
        hp_plan_refuse(plan, "the MPM is not a honey-patched one");
    }
    else if (r->main || r->prev || is_proxying(r)) {
        hp_plan_refuse(plan, "the request is a subrequest or an internal redirect");
    }
    else if (ap_hp_request(r) && ap_hp_request(r)->was_offered) {
        hp_plan_refuse(plan, "the request is lent");
    }
    else if (has_read_private_files(r)) {
        hp_plan_refuse(plan, "the request may have read a .htaccess file or a RewriteMap");
    }
    else if (ap_ssl_conn_is_ssl(c) && !client->tls) {
        hp_plan_refuse(plan, "the TLS module is not a honey-patched one");
    }
    /* Earlier pipelined answers may still wait here, with their open files. */
    else if (c->keepalives > 0 && flush(c) != APR_SUCCESS) {
        hp_plan_refuse(plan, "earlier answers could not be sent");
    }
    ap_hp_plan_client(r, client && client->tls ? *client->tls : NULL, plan);
}

/* No MPM has the socket in its poller while a request runs. */
static void release(void *request)
{
    conn_rec *c = ((request_rec *)request)->connection;

    c->aborted = 1;
    c->keepalive = AP_CONN_CLOSE;
}

void ap_hp_serve_only(conn_rec *c)
{
    served = c;
    c->current_thread = ap_thread_current();
    /* This picks the blocking keep-alive loop, which needs no listener. */
    c->clogging_input_filters = 1;
}

static int resume(void *request, void *saved)
{
    ap_hp_serve_only(((request_rec *)request)->connection);
    return 0;
}

static void serve(void)
{
    conn_rec *c = served;

    /* Under event, only the triggering request has been answered so far. */
    if (flush(c) == APR_SUCCESS && c->keepalive == AP_CONN_KEEPALIVE
        && !c->aborted) {
        apr_socket_timeout_set(ap_get_conn_socket(c),
                               c->base_server->keep_alive_timeout);
        ap_run_process_connection(c);
    }
    ap_lingering_close(c);
}

const struct hp_adapter ap_hp_adapter = {
    sizeof(struct hp_adapter),
    8192,       /* stack depth */
    0,          /* reaps children */
    prepare,
    release,
    resume,
    serve
};

const struct hp_lender ap_hp_lender = {
    sizeof(struct hp_lender),
    "apache",
    ap_hp_describe,
    ap_hp_hold,
    ap_hp_adopt
};
