/* Each request's headers as they were sent. They tell libhp whether a browser
 * or a shared proxy has used the connection, and are what a loan replays.
 */

#include "ap_hp.h"

#include "http_config.h"
#include "http_core.h"
#include "http_protocol.h"
#include "util_filter.h"

static apr_size_t request_note;

void ap_hp_register_notes(void)
{
    request_note = ap_register_request_note();
}

ap_hp_request_t *ap_hp_request(request_rec *r)
{
    while (r->main || r->prev) {
        r = r->main ? r->main : r->prev;
    }
    return *ap_get_request_note(r, request_note);
}

static ap_hp_request_t *note_request(request_rec *r, apr_table_t *headers)
{
    ap_hp_request_t *sent = apr_pcalloc(r->pool, sizeof(*sent));

    sent->headers = headers;
    *ap_get_request_note(r, request_note) = sent;
    return sent;
}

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
    apr_table_t *headers = note_request(r, apr_table_make(r->pool, 8))->headers;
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
        end[end[-1] == '\r' ? -1 : 0] = '\0';
        name = ap_getword(r->pool, &value, ':');
        value += strspn(value, " \t");
        apr_table_addn(headers, name, value);
        note_header(client, name, value);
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

    if (!r->prev) {
        ap_hp_request_t *sent = note_request(r, apr_table_copy(r->pool, r->headers_in));

        sent->path = r->parsed_uri.path;
        sent->is_parsed = 1;
    }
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
