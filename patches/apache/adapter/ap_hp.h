/**
 * @file ap_hp.h
 * @brief The hooks that connect httpd to libhp, and what honey-patches may use
 */

#ifndef AP_HP_H
#define AP_HP_H

#include "httpd.h"

#include <hp.h>

/** What the adapter knows about one client. It lives in the client's pool. */
typedef struct {
    struct hp_session session;
    conn_rec *c;
    /** Where mod_ssl keeps its SSL pointer, or NULL */
    void **tls;
    /** The client's address by the PROXY protocol, or NULL */
    apr_sockaddr_t *balanced;
    /** Set while the adapter's own hook runs the other ones */
    unsigned int processing:1;
    unsigned int proxying:1;
} ap_hp_client_t;

void ap_hp_init(void);
void ap_hp_register_hooks(apr_pool_t *p);
void ap_hp_before_workers(void);

/** Have an allocator give each node back at once, stale bytes and all */
void ap_hp_keep_no_free_nodes(apr_allocator_t *allocator);

/**
 * Make the pool for one new connection. Pools are never passed from one
 * client to the next, since APR does not erase them.
 * @return The pool, or NULL if memory has run out
 */
AP_DECLARE(apr_pool_t *) ap_hp_transaction_pool(void);

/** @return The client, or NULL for a back end's connection or an h2 stream */
AP_DECLARE(ap_hp_client_t *) ap_hp_client(conn_rec *c);

/** Called by mod_ssl. A TLS connection that was not announced never moves. */
AP_DECLARE(void) ap_hp_note_tls(conn_rec *c, void **ssl);

/** Called by mod_remoteip. Any other change of address counts as a header's. */
AP_DECLARE(void) ap_hp_note_balanced(conn_rec *c, apr_sockaddr_t *address);

extern const struct hp_adapter ap_hp_adapter;

/* The flaws' triggers, each defined in its own folder */
const char *ap_hp_traversal(request_rec *r, char **path);

#endif /* AP_HP_H */
