/*
 * li_hp_adopt - the decoy's side of a lent request: a new connection, as if
 * accepted.  The process serves no other, so it may change its listeners.
 */
#include "first.h"

#include "li_hp.h"

#include <string.h>

#include "base.h"
#include "connections.h"
#include "sock_addr.h"

static server_socket * li_hp_find_listener (const server * const srv, const sock_addr * const local) {
    server_socket *wildcard = NULL;
    for (uint32_t i = 0; i < srv->srv_sockets.used; ++i) {
        server_socket * const listener = srv->srv_sockets.ptr[i];
        if (!sock_addr_is_port_eq(&listener->addr, local)) continue;
        if (sock_addr_is_addr_eq(&listener->addr, local)) return listener;
        if (sock_addr_is_addr_wildcard(&listener->addr)) wildcard = listener;
    }
    return wildcard;
}

int li_hp_adopt (const int fd, const struct sockaddr * const client, const struct sockaddr * const local, const int tls) {
    server * const srv = li_hp_server;
    server_socket * const listener = li_hp_find_listener(srv, (const sock_addr *)local);
    if (NULL == listener || 0 != li_hp_restart_loop(srv)) return -1;
    li_hp_tick(srv);

    listener->is_ssl = 0;
    listener->addr = *(const sock_addr *)local;
    sock_addr address = *(const sock_addr *)client;
    connection * const con = connection_accepted(srv, listener, &address, fd);
    if (NULL == con) return -1;
    if (tls) con->proto_default_port = 443;
    li_hp_serve_only(con);
    return 0;
}
