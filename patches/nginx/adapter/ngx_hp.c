
#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>
#include <ngx_http.h>


static void ngx_hp_report(enum hp_status status, ngx_log_t *log);
static void ngx_hp_claim_pool(ngx_pool_t *pool);
static void ngx_hp_dismantle(struct hp_session *session);
static void ngx_hp_run(ngx_hp_client_t *client, void (*handler)(void *),
    void *data);


static ngx_hp_client_t  *ngx_hp_clients;
static ngx_hp_client_t  *ngx_hp_current;


void
ngx_hp_init(ngx_log_t *log)
{
    ngx_hp_report(hp_init(&ngx_http_hp_adapter), log);
    (void) hp_on_dismantle(ngx_hp_dismantle);
    (void) hp_on_lend(&ngx_http_hp_lender);
    (void) hp_on_warm_decoy(ngx_http_hp_create_paths);
    ngx_http_hp_init_banner(log);
}


void
ngx_hp_before_workers(ngx_cycle_t *cycle)
{
    ngx_uint_t        i;
    ngx_conf_dump_t  *cd;

    /* a debug build keeps each file's text, comments and all, for debuggers */

    cd = cycle->config_dump.elts;

    for (i = 0; i < cycle->config_dump.nelts; i++) {
        ngx_memzero(cd[i].buffer->start, cd[i].buffer->end - cd[i].buffer->start);
    }

    ngx_hp_report(hp_before_workers(), cycle->log);
}


void
ngx_hp_seal(ngx_cycle_t *cycle)
{
    ngx_uint_t  i;

    ngx_hp_clients = ngx_calloc(cycle->connection_n * sizeof(ngx_hp_client_t),
                                cycle->log);

    if (ngx_hp_clients == NULL || ngx_http_hp_warm_up(cycle) != NGX_OK) {
        return;
    }

    /* hp_seal() reports the errors of these calls too */

    for (i = 0; cycle->modules[i]; i++) {
        (void) hp_module(cycle->modules[i]);
    }

    ngx_hp_declare_secrets(cycle);

    ngx_hp_report(hp_seal(), cycle->log);
}


static void
ngx_hp_report(enum hp_status status, ngx_log_t *log)
{
    if (status != HP_OK) {
        ngx_log_error(NGX_LOG_ERR, log, 0, "honey-patches are off: %s",
                      hp_status_text(status));
    }
}


static ngx_hp_client_t *
ngx_hp_slot(ngx_connection_t *c)
{
    size_t  n;

    n = ((uintptr_t) c - (uintptr_t) ngx_cycle->connections)
        / sizeof(ngx_connection_t);

    return (ngx_hp_clients && n < ngx_cycle->connection_n) ? &ngx_hp_clients[n]
                                                           : NULL;
}


void
ngx_hp_accepting(ngx_connection_t *c)
{
    ngx_hp_client_t  *client;

    client = ngx_hp_slot(c);

    if (client) {
        ngx_memzero(client, sizeof(ngx_hp_client_t));
        hp_session_init(&client->session);

        /* lasts until the accept event's own ngx_hp_dispatch() returns */
        (void) hp_enter(&client->session);
    }
}


void
ngx_hp_accepted(ngx_connection_t *c)
{
    ngx_hp_client_t  *client;

    client = ngx_hp_slot(c);

    if (client) {
        client->number = c->number;
        ngx_hp_claim_pool(c->pool);
    }

    ngx_hp_run(client, (void (*)(void *)) c->listening->handler, c);

    (void) hp_enter(NULL);
}


/* What a pool grows by from now on inherits the claim. */

static void
ngx_hp_claim_pool(ngx_pool_t *pool)
{
    ngx_pool_t        *p;
    ngx_pool_large_t  *large;

    for (p = pool; p; p = p->d.next) {
        hp_claim(p);
    }

    for (large = pool->large; large; large = large->next) {
        hp_claim(large->alloc);
    }
}


/* Beside its pools, a connection has only its TLS object. */

static void
ngx_hp_dismantle(struct hp_session *session)
{
    ngx_connection_t  *c;

    c = &ngx_cycle->connections[(ngx_hp_client_t *) session - ngx_hp_clients];

    if (c->fd != (ngx_socket_t) -1 && c->ssl) {
        hp_claim_tls(c->ssl->connection);
    }
}


ngx_hp_client_t *
ngx_hp_client(ngx_connection_t *c)
{
    ngx_hp_client_t  *client;

    client = ngx_hp_slot(c);

    return (client && c->number && client->number == c->number) ? client : NULL;
}


ngx_uint_t
ngx_hp_detached(ngx_connection_t *c)
{
    ngx_hp_client_t  *client;

    client = ngx_hp_client(c);

    return client && client->detached;
}


void
ngx_hp_dispatch(ngx_event_t *ev)
{
    size_t            n;
    ngx_event_t      *events;
    ngx_hp_client_t  *client;

    events = ev->write ? ngx_cycle->write_events : ngx_cycle->read_events;
    n = ((uintptr_t) ev - (uintptr_t) events) / sizeof(ngx_event_t);

    client = (n < ngx_cycle->connection_n)
             ? ngx_hp_client(&ngx_cycle->connections[n]) : NULL;

    ngx_hp_run(client, (void (*)(void *)) ev->handler, ev);
}


/*
 * Events of upstream connections and HTTP/2 streams belong to no slot.
 * Their handlers call this, and return if it has run them for the client.
 */

ngx_uint_t
ngx_hp_reenter(ngx_connection_t *c, void (*handler)(ngx_event_t *),
    ngx_event_t *ev)
{
    ngx_hp_client_t  *client;

    client = ngx_hp_client(c);

    if (client == NULL || client == ngx_hp_current) {
        return 0;
    }

    ngx_hp_run(client, (void (*)(void *)) handler, ev);

    return 1;
}


void
ngx_hp_run_shared(void (*handler)(ngx_cycle_t *), ngx_cycle_t *cycle)
{
    ngx_hp_run(NULL, (void (*)(void *)) handler, cycle);
}


static void
ngx_hp_run(ngx_hp_client_t *client, void (*handler)(void *), void *data)
{
    ngx_hp_client_t  *outer;

    outer = ngx_hp_current;
    ngx_hp_current = client;

    hp_run(client ? &client->session : NULL, handler, data);

    ngx_hp_current = outer;
}


void
ngx_hp_pin(ngx_pool_t *pool, const char *reason)
{
    ngx_pool_cleanup_t  *cln;

    cln = ngx_pool_cleanup_add(pool, 0);

    if (cln) {
        cln->handler = ngx_hp_pinned;
        cln->data = (void *) reason;

    } else if (ngx_hp_current) {
        /* with no room for the pin, make sure that the client never moves */
        hp_session_forwarded(&ngx_hp_current->session);
    }
}


void
ngx_hp_pinned(void *reason)
{
    /* only this function's address matters */
}
