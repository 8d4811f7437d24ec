/* Telling libhp whether a browser or a shared proxy has used a connection. */

#include "ap_hp.h"

#include "http_config.h"
#include "util_filter.h"

static void note_header(ap_hp_client_t *client, const char *name,
                        const char *value)
{
    /* A second Referer, which may be a real one, is joined on with a comma. */
    if (!AP_HP_IS_FUNCTION(value) || ap_cstr_casecmp(name, "Referer") != 0
        || ap_strstr_c(value, ", http")) {
        hp_session_header(&client->session, name, strlen(name));
    }
}

static int is_header(const char *args, const char *name, apr_pool_t *p)
{
    return ap_cstr_casecmp(ap_getword_conf(p, &args), name) == 0;
}

int ap_hp_note_unread_headers(request_rec *r)
{
    conn_rec *c = r->connection;
    ap_hp_client_t *client = ap_hp_client(c);
    apr_bucket_brigade *bb = apr_brigade_create(r->pool, c->bucket_alloc);
    char *line = apr_pcalloc(r->pool, HUGE_STRING_LEN + 1), *end;
    apr_size_t size = HUGE_STRING_LEN;
    int arrived = client && !r->assbackwards
        && ap_get_brigade(r->input_filters, bb, AP_MODE_SPECULATIVE,
                          APR_NONBLOCK_READ, size) == APR_SUCCESS
        && apr_brigade_flatten(bb, line, &size) == APR_SUCCESS;

    apr_brigade_destroy(bb);
    for (; arrived && (end = strchr(line, '\n')); line = end + 1) {
        const char *value = line, *name;

        if (end - line <= 1) {
            return 1;
        }
        *end = '\0';
        name = ap_getword(r->pool, &value, ':');
        note_header(client, name, value + strspn(value, " \t"));
        if (ap_hp_configured(ap_conftree, "RemoteIPHeader", is_header, name, r->pool)) {
            hp_session_forwarded(&client->session);
        }
    }
    return 0;
}

int ap_hp_note_headers(request_rec *r)
{
    ap_hp_client_t *client = ap_hp_client(r->connection);
    const apr_array_header_t *headers = apr_table_elts(r->headers_in);
    int i;

    for (i = 0; client && i < headers->nelts; i++) {
        apr_table_entry_t *header = &APR_ARRAY_IDX(headers, i, apr_table_entry_t);

        note_header(client, header->key, header->val);
    }
    return DECLINED;
}

int ap_hp_note_forwarded(request_rec *r)
{
    ap_hp_client_t *client = ap_hp_client(r->connection);

    if (client && r->useragent_addr != r->connection->client_addr
        && r->useragent_addr != client->balanced) {
        hp_session_forwarded(&client->session);
    }
    return DECLINED;
}
