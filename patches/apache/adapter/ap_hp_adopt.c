/* The decoy's side of a lent request: a new connection, as if accepted. */

#include "ap_hp.h"

#include "apr_portable.h"
#include "http_connection.h"
#include "http_main.h"
#include "http_vhost.h"
#include "util_filter.h"

#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

/* More than the event MPM's private record of a connection takes */
#define EVENT_STATE_SIZE 1024

static int had_tls;

/* Otherwise a site that sends plain HTTP on to HTTPS would do so here. */
int ap_hp_seems_secure(conn_rec *c)
{
    return had_tls && !c->outgoing ? OK : DECLINED;
}

/* The client's family need not be the listener's, if a proxy has named it. */
static int set_client(conn_rec *c, const struct sockaddr *client)
{
    char port[NI_MAXSERV];

    c->client_ip = apr_palloc(c->pool, NI_MAXHOST);
    return getnameinfo(client, sizeof(struct sockaddr_storage), c->client_ip,
                       NI_MAXHOST, port, sizeof(port),
                       NI_NUMERICHOST | NI_NUMERICSERV) == 0
           && apr_sockaddr_info_get(&c->client_addr, c->client_ip, APR_UNSPEC,
                                    atoi(port), 0, c->pool) == APR_SUCCESS;
}

static void set_module_config(conn_rec *c, const char *name, void *config)
{
    const module *linked = ap_find_linked_module(name);

    if (linked) {
        ap_set_module_config(c->conn_config, linked, config);
    }
}

int ap_hp_adopt(int descriptor, const struct sockaddr *client,
                const struct sockaddr *local, int tls)
{
    apr_pool_t *pool = ap_hp_transaction_pool();
    apr_os_sock_info_t info = {
        .os_sock = &descriptor, .family = local->sa_family, .type = SOCK_STREAM,
        .local = (struct sockaddr *)local, .remote = (struct sockaddr *)local
    };
    apr_socket_t *socket;
    conn_rec *c = NULL;

    /* mod_cgid tells connections apart by their ids. */
    if (pool && apr_os_sock_make(&socket, &info, pool) == APR_SUCCESS) {
        c = ap_run_create_connection(pool, ap_server_conf, socket, getpid(),
                                     NULL, apr_bucket_alloc_create(pool));
    }
    if (!c || !set_client(c, client)) {
        return -1;
    }
    ap_hp_client(c)->processing = 1;
    set_module_config(c, "event.c", apr_pcalloc(pool, EVENT_STATE_SIZE));
    ap_update_vhost_given_ip(c);

    /* mod_ssl leaves an outgoing connection alone. */
    c->outgoing = 1;
    ap_pre_connection(c, socket);
    c->outgoing = 0;
    ap_remove_input_filter_byhandle(c->input_filters, "REMOTEIP_INPUT");
    set_module_config(c, "mod_remoteip.c", NULL);

    had_tls = tls;
    c->keepalive = AP_CONN_KEEPALIVE;
    ap_hp_serve_only(c);
    return 0;
}
