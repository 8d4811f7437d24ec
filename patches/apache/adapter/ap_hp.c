/* Start-up, and telling libhp which client a thread is working for. */

#include "ap_hp.h"

#include "apr_allocator.h"
#include "apr_strings.h"
#include "http_config.h"
#include "http_connection.h"
#include "http_log.h"
#include "http_main.h"
#include "http_protocol.h"
#include "http_ssl.h"
#include "mpm_common.h"

#include <stdlib.h>

#define CLIENT_KEY "ap_hp_client"
#define TICKET_KEYS_KEY "ap_hp_ticket_keys"

static enum hp_status init_status;

static void report(enum hp_status status)
{
    if (status != HP_OK) {
        ap_log_error(APLOG_MARK, APLOG_ERR, 0, ap_server_conf,
                     "honey-patches are off: %s", hp_status_text(status));
    }
}

void ap_hp_init(void)
{
    init_status = hp_init(&ap_hp_adapter);
    hp_on_dismantle(ap_hp_dismantle);
    hp_on_lend(&ap_hp_lender);
    if (init_status == HP_ERROR_MALLOC) {
        ap_hp_leave_nodes_alone();
    }
    /* A restart must not leave the old configuration on a free list. */
    ap_hp_keep_no_free_nodes(apr_pool_allocator_get(ap_pglobal));
}

void ap_hp_before_workers(void)
{
    report(init_status != HP_OK ? init_status : hp_before_workers());
}

static apr_status_t free_buffer(void *buffer)
{
    free(buffer);
    return APR_SUCCESS;
}

/* APR's own buffer lasts as long as the configuration, so every decoy would
 * get it. A block from malloc() is zeroed when it is freed.
 */
void ap_hp_keep_no_text(ap_configfile_t *file, apr_pool_t *ptemp)
{
    char *buffer = ap_malloc(AP_IOBUFSIZE);

    apr_pool_cleanup_register(ptemp, buffer, free_buffer, apr_pool_cleanup_null);
    apr_file_buffer_set(file->param, buffer, AP_IOBUFSIZE);
}

const char *ap_hp_base_version(apr_pool_t *p, const char *suffix)
{
    const char *version = getenv("HP_BANNER_VERSION");

    if (!version || !*version) {
        version = AP_SERVER_BASEREVISION;
    }
    else if (strlen(version) > 15 || version[strspn(version, "0123456789.")]) {
        ap_log_error(APLOG_MARK, APLOG_ERR, 0, ap_server_conf,
                     "HP_BANNER_VERSION is not like 2.4.49, and is ignored");
        version = AP_SERVER_BASEREVISION;
    }
    return apr_pstrcat(p, AP_SERVER_BASEPRODUCT "/", version, suffix, NULL);
}

int ap_hp_configured(const ap_directive_t *tree, const char *directive,
                     int (*test)(const char *args, const char *, apr_pool_t *),
                     const char *wanted, apr_pool_t *p)
{
    for (; tree; tree = tree->next) {
        if ((ap_cstr_casecmp(tree->directive, directive) == 0
             && test(tree->args, wanted, p))
            || ap_hp_configured(tree->first_child, directive, test, wanted, p)) {
            return 1;
        }
    }
    return 0;
}

/* In the configuration's pool, so that a restart drops the old ones. */
static apr_array_header_t *ticket_keys(server_rec *s)
{
    apr_pool_t *pconf = s->process->pconf;
    void *keys = NULL;

    apr_pool_userdata_get(&keys, TICKET_KEYS_KEY, pconf);
    if (!keys) {
        keys = apr_array_make(pconf, 1, AP_HP_TICKET_KEYS_LEN);
        apr_pool_userdata_setn(keys, TICKET_KEYS_KEY, NULL, pconf);
    }
    return keys;
}

AP_DECLARE(void) ap_hp_note_ticket_keys(server_rec *s, const void *keys)
{
    memcpy(apr_array_push(ticket_keys(s)), keys, AP_HP_TICKET_KEYS_LEN);
}

/* Newer threaded MPMs leave by _exit(), but all destroy pchild first. */
static apr_status_t before_exit(void *unused)
{
    hp_before_exit();
    return APR_SUCCESS;
}

/* hp_seal() reports the errors of the calls before it too. */
static void seal(apr_pool_t *pchild, server_rec *s)
{
    const apr_array_header_t *keys = ticket_keys(s);
    const module *loaded;
    int i;

    for (loaded = ap_top_module; loaded; loaded = loaded->next) {
        hp_module(loaded);
    }
    for (i = 0; i < keys->nelts; i++) {
        hp_secret(keys->elts + i * AP_HP_TICKET_KEYS_LEN, AP_HP_TICKET_KEYS_LEN);
    }
    apr_pool_cleanup_register(pchild, NULL, before_exit, apr_pool_cleanup_null);
    report(hp_seal());
}

AP_DECLARE(apr_pool_t *) ap_hp_transaction_pool(void)
{
    struct hp_session session;
    apr_allocator_t *allocator;
    apr_pool_t *pool = NULL;
    uint64_t previous;

    hp_session_init(&session);
    previous = hp_enter(&session);
    if (apr_allocator_create(&allocator) == APR_SUCCESS) {
        hp_claim(allocator);
        ap_hp_keep_no_free_nodes(allocator);
        if (apr_pool_create_ex(&pool, ap_server_conf->process->pconf, NULL,
                               allocator) == APR_SUCCESS) {
            ap_hp_client_t *client = apr_pcalloc(pool, sizeof(*client));

            client->session = session;
            apr_allocator_owner_set(allocator, pool);
            apr_pool_tag(pool, "transaction");
            apr_pool_userdata_setn(client, CLIENT_KEY, NULL, pool);
        }
        else {
            apr_allocator_destroy(allocator);
        }
    }
    hp_leave(previous);
    return pool;
}

static ap_hp_client_t *client_of_pool(apr_pool_t *pool)
{
    void *client = NULL;

    apr_pool_userdata_get(&client, CLIENT_KEY, pool);
    return client;
}

AP_DECLARE(ap_hp_client_t *) ap_hp_client(conn_rec *c)
{
    ap_hp_client_t *client = client_of_pool(c->pool);

    return client && (!client->c || client->c == c) ? client : NULL;
}

AP_DECLARE(void) ap_hp_note_tls(conn_rec *c, void **ssl)
{
    ap_hp_client_t *client = ap_hp_client(c);

    if (client) {
        client->tls = ssl;
    }
}

AP_DECLARE(void) ap_hp_note_balanced(conn_rec *c, apr_sockaddr_t *address)
{
    ap_hp_client_t *client = ap_hp_client(c);

    if (client) {
        client->balanced = address;
    }
}

/* A thread works for a client from here, or from resume_connection, until it
 * suspends the connection or takes up another.
 */
static conn_rec *create_connection(apr_pool_t *ptrans, server_rec *s,
                                   apr_socket_t *csd, long id, void *sbh,
                                   apr_bucket_alloc_t *buckets)
{
    ap_hp_client_t *client = client_of_pool(ptrans);

    if (client && !client->c) {
        hp_enter(&client->session);
    }
    return NULL;
}

static void resume_connection(conn_rec *c, request_rec *r)
{
    ap_hp_client_t *client = ap_hp_client(c);

    hp_enter(client ? &client->session : NULL);
}

static void suspend_connection(conn_rec *c, request_rec *r)
{
    hp_enter(NULL);
}

typedef struct {
    conn_rec *c;
    int result;
} processing_t;

static void run_other_hooks(void *data)
{
    processing_t *processing = data;
    int result = ap_run_process_connection(processing->c);

    /* A decoy does not have the caller's frame. */
    if (!hp_in_decoy()) {
        processing->result = result;
    }
}

static int process_connection(conn_rec *c)
{
    ap_hp_client_t *client = ap_hp_client(c);
    processing_t processing = { c, DECLINED };

    if (!client || client->processing) {
        return DECLINED;
    }
    client->c = c;
    client->processing = 1;
    hp_run(&client->session, run_other_hooks, &processing);
    client->processing = 0;
    return processing.result;
}

/* The back end's connection is the pool's, and cannot come along. */
static int note_proxying(request_rec *r)
{
    if (r->proxyreq) {
        apr_pool_userdata_setn(r, AP_HP_PROXYING_KEY, NULL, r->pool);
    }
    return DECLINED;
}

void ap_hp_register_hooks(apr_pool_t *p)
{
    const int first = APR_HOOK_REALLY_FIRST - 1;
    const int last = APR_HOOK_REALLY_LAST + 1;

    ap_hp_register_notes();
    ap_hp_register_lending();
    ap_hook_ssl_conn_is_ssl(ap_hp_seems_secure, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_child_init(seal, NULL, NULL, last);
    ap_hook_create_connection(create_connection, NULL, NULL, first);
    ap_hook_resume_connection(resume_connection, NULL, NULL, first);
    ap_hook_suspend_connection(suspend_connection, NULL, NULL, last);
    ap_hook_process_connection(process_connection, NULL, NULL, first);
    ap_hook_post_read_request(ap_hp_note_headers, NULL, NULL, first);
    ap_hook_post_read_request(ap_hp_note_forwarded, NULL, NULL, last);
    ap_hook_handler(note_proxying, NULL, NULL, first);
}
