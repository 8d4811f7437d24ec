
/*
 * The decoy's side of a lent request: a new connection, as if accepted.
 * The process serves no other, so it may change its configuration.
 */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


static socklen_t
ngx_http_hp_socklen(const struct sockaddr *sa)
{
    switch (sa->sa_family) {

    case AF_INET:
        return sizeof(struct sockaddr_in);

    case AF_INET6:
        return sizeof(struct sockaddr_in6);

    default:
        return sizeof(struct sockaddr_un);
    }
}


static ngx_listening_t *
ngx_http_hp_find_listening(struct sockaddr *local)
{
    ngx_uint_t        i;
    ngx_listening_t  *ls, *wildcard;

    ls = ngx_cycle->listening.elts;
    wildcard = NULL;

    for (i = 0; i < ngx_cycle->listening.nelts; i++) {

        if (ls[i].handler != ngx_http_init_connection
            || ls[i].sockaddr->sa_family != local->sa_family)
        {
            continue;
        }

        if (ngx_cmp_sockaddr(ls[i].sockaddr, ls[i].socklen, local,
                             ngx_http_hp_socklen(local), 1)
            == NGX_OK)
        {
            return &ls[i];
        }

        if (ngx_inet_wildcard(ls[i].sockaddr)
            && ngx_inet_get_port(ls[i].sockaddr) == ngx_inet_get_port(local))
        {
            wildcard = &ls[i];
        }
    }

    return wildcard;
}


static void
ngx_http_hp_expect_plain_http(ngx_listening_t *ls)
{
    ngx_uint_t                i;
    ngx_http_port_t          *port;
    ngx_http_addr_conf_t     *conf;
#if (nginx_version < 1025001)
    ngx_http_ssl_srv_conf_t  *sscf;
#endif

    port = ls->servers;

    for (i = 0; i < port->naddrs; i++) {
        conf = (ls->sockaddr->sa_family == AF_INET6)
               ? &((ngx_http_in6_addr_t *) port->addrs)[i].conf
               : &((ngx_http_in_addr_t *) port->addrs)[i].conf;

        *conf = (ngx_http_addr_conf_t) {
            .default_server = conf->default_server,
            .virtual_names = conf->virtual_names
        };

#if (nginx_version < 1025001)
        sscf = ngx_http_get_module_srv_conf(conf->default_server->ctx,
                                            ngx_http_ssl_module);
        sscf->enable = 0;
#endif
    }
}


static ngx_int_t
ngx_http_hp_constant(ngx_http_request_t *r, ngx_http_variable_value_t *v,
    uintptr_t data)
{
    *v = *(ngx_http_variable_value_t *) data;

    return NGX_OK;
}


/* Otherwise a site that sends plain HTTP on to HTTPS would do so here. */

static void
ngx_http_hp_seem_secure(void)
{
    ngx_uint_t                  i, is_scheme;
    ngx_http_variable_t        *v;
    ngx_http_core_main_conf_t  *cmcf;

    static ngx_http_variable_value_t  https = ngx_http_variable("https");
    static ngx_http_variable_value_t  on = ngx_http_variable("on");

    cmcf = ngx_http_cycle_get_module_main_conf(ngx_cycle, ngx_http_core_module);
    v = cmcf->variables.elts;

    for (i = 0; i < cmcf->variables.nelts; i++) {
        is_scheme = v[i].name.len == 6
                    && ngx_strncmp(v[i].name.data, "scheme", 6) == 0;

        if (is_scheme || (v[i].name.len == 5
                          && ngx_strncmp(v[i].name.data, "https", 5) == 0))
        {
            v[i].get_handler = ngx_http_hp_constant;
            v[i].data = (uintptr_t) (is_scheme ? &https : &on);
        }
    }
}


int
ngx_http_hp_adopt(int s, const struct sockaddr *client,
    const struct sockaddr *local, int tls)
{
    ngx_listening_t   *ls;
    ngx_connection_t  *c;

    static u_char      text[NGX_SOCKADDR_STRLEN];
    static ngx_log_t   log;

    ls = ngx_http_hp_find_listening((struct sockaddr *) local);

    if (ls == NULL || ngx_http_hp_restart_loop() != NGX_OK) {
        return -1;
    }

    ngx_http_hp_expect_plain_http(ls);

    if (tls) {
        ngx_http_hp_seem_secure();
    }

    log = ls->log;
    log.data = NULL;
    log.handler = NULL;

    c = ngx_get_connection(s, &log);
    if (c == NULL) {
        return -1;
    }

    c->pool = ngx_create_pool(ls->pool_size, &log);
    if (c->pool == NULL) {
        return -1;
    }

    c->type = SOCK_STREAM;
    c->listening = ls;
    c->number = ngx_atomic_fetch_add(ngx_connection_counter, 1);
    c->start_time = ngx_current_msec;

    c->sockaddr = (struct sockaddr *) client;
    c->socklen = ngx_http_hp_socklen(client);
    c->local_sockaddr = (struct sockaddr *) local;
    c->local_socklen = ngx_http_hp_socklen(local);
    c->addr_text.data = text;
    c->addr_text.len = ngx_sock_ntop(c->sockaddr, c->socklen, text,
                                     sizeof(text), 0);

    c->recv = ngx_recv;
    c->send = ngx_send;
    c->recv_chain = ngx_recv_chain;
    c->send_chain = ngx_send_chain;
    c->tcp_nopush = NGX_TCP_NOPUSH_DISABLED;
    c->tcp_nodelay = NGX_TCP_NODELAY_DISABLED;

    c->read->log = &log;
    c->write->log = &log;
    c->write->ready = 1;

    ngx_http_hp_set_client(c);
    ngx_http_init_connection(c);

    return 0;
}
