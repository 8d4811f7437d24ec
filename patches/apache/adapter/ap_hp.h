/**
 * @file ap_hp.h
 * @brief The hooks that connect httpd to libhp, and what honey-patches may use
 */

#ifndef AP_HP_H
#define AP_HP_H

#include "httpd.h"
#include "http_config.h"
#include "util_cfgtree.h"

#include <hp.h>

/** What the adapter knows about one client. It lives in the client's pool. */
typedef struct {
    /** Must be first */
    struct hp_session session;
    conn_rec *c;
    /** Where mod_ssl keeps its SSL pointer, or NULL */
    void **tls;
    /** The client's address by the PROXY protocol, or NULL */
    apr_sockaddr_t *balanced;
    /** Set while the adapter's own hook runs the other ones */
    unsigned int processing:1;
} ap_hp_client_t;

/** A request as its client sent it, before any module added to it */
typedef struct {
    apr_table_t *headers;
    /** Apache decodes it in place. NULL if the request is malformed. */
    const char *path;
    /** Set from hp_lender.hold until an answer is chosen */
    struct hp_loan *loan;
    /** What the connection's was, before production's answer changed it */
    ap_conn_keepalive_e keepalive;
    unsigned int is_parsed:1, has_body:1, has_whole_body:1;
    unsigned int was_matched:1, was_looked_up:1, was_offered:1, is_answered:1;
} ap_hp_request_t;

void ap_hp_init(void);
void ap_hp_register_hooks(apr_pool_t *p);
void ap_hp_before_workers(void);
void ap_hp_register_notes(void);
void ap_hp_register_lending(void);
int ap_hp_note_headers(request_rec *r);
void ap_hp_note_header(ap_hp_client_t *client, const char *name,
                       const char *value);
ap_hp_request_t *ap_hp_note_request(request_rec *r, apr_table_t *headers);
int ap_hp_note_forwarded(request_rec *r);

/** @return The record of the first request behind this one, or NULL */
ap_hp_request_t *ap_hp_request(request_rec *r);

/** Lending and traps, from which the module for stock httpd is built too */
void ap_hp_plan_client(request_rec *r, void *tls, struct hp_plan *plan);
void ap_hp_describe(void *request, struct hp_loan *loan);
int ap_hp_hold(void *request, struct hp_loan *loan);

/** Keep traps off the request, and withdraw one's loan if that still yields */
void ap_hp_drop_trap(request_rec *r);

/** Match a request against the traps, unless that has been done */
void ap_hp_trap(request_rec *r, const char *normalised_path);

/** In a decoy: name the connection that hp_adapter.serve is for */
void ap_hp_serve_only(conn_rec *c);
int ap_hp_adopt(int descriptor, const struct sockaddr *client,
                const struct sockaddr *local, int tls);
int ap_hp_seems_secure(conn_rec *c);

/** Have a configuration file's text, comments and all, go when ptemp does */
void ap_hp_keep_no_text(ap_configfile_t *file, apr_pool_t *ptemp);

/** Have an allocator give each node back at once, stale bytes and all */
void ap_hp_keep_no_free_nodes(apr_allocator_t *allocator);

/** Let APR map its nodes as usual, for a server with another malloc() */
void ap_hp_leave_nodes_alone(void);

/** Claim the pools of the session's connection, and its TLS object */
void ap_hp_dismantle(struct hp_session *session);

/** Set in the pool of a request that has gone on to a back end */
#define AP_HP_PROXYING_KEY "ap_hp_proxying"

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

/** Called by mod_ssl, with the two keys that follow the name in a key file */
#define AP_HP_TICKET_KEYS_LEN 32
AP_DECLARE(void) ap_hp_note_ticket_keys(server_rec *s, const void *keys);

/** Called by mod_remoteip. Any other change of address counts as a header's. */
AP_DECLARE(void) ap_hp_note_balanced(conn_rec *c, apr_sockaddr_t *address);

/**
 * For a honey-patch in the request line: tell libhp about the headers that
 * follow, without reading them.
 * @return 0 unless all of them have arrived. The connection must then stay.
 */
int ap_hp_note_unread_headers(request_rec *r);

/** Whether any server has that directive, with arguments that pass the test */
int ap_hp_configured(const ap_directive_t *tree, const char *directive,
                     int (*test)(const char *args, const char *, apr_pool_t *),
                     const char *wanted, apr_pool_t *p);

/** Whether a header's value is a Shellshock probe, which no browser sends */
#define AP_HP_IS_FUNCTION(value) ((value)[0] == '(' && strncmp(value, "() {", 4) == 0)

/** @return "Apache/", the version that the server poses as, and the suffix */
const char *ap_hp_base_version(apr_pool_t *p, const char *suffix);

extern const struct hp_adapter ap_hp_adapter;
extern const struct hp_lender ap_hp_lender;

/* Defined in the folder of CVE-2021-41773 */
const char *ap_hp_traversal(request_rec *r, char **path);

#endif /* AP_HP_H */
