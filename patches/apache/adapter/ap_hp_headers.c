/* Each request's headers as they were sent. They tell libhp whether a browser
 * or a shared proxy has used the connection, and are what a loan replays.
 */

#include "ap_hp.h"

#include "http_config.h"
#include "http_core.h"
#include "http_protocol.h"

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

ap_hp_request_t *ap_hp_note_request(request_rec *r, apr_table_t *headers)
{
    ap_hp_request_t *sent = apr_pcalloc(r->pool, sizeof(*sent));

    sent->headers = headers;
    *ap_get_request_note(r, request_note) = sent;
    return sent;
}

/* A second Referer, which may be a real one, is joined on with a comma. */
static int is_probing_referer(const char *name, const char *value)
{
    return AP_HP_IS_FUNCTION(value) && ap_cstr_casecmp(name, "Referer") == 0
           && !ap_strstr_c(value, ", http");
}

/* It runs for every header, where a call would cost as much as the work. */
__attribute__((always_inline))
inline void ap_hp_note_header(ap_hp_client_t *client, const char *name,
                              const char *value)
{
    if (!is_probing_referer(name, value)) {
        hp_session_header(&client->session, name, strlen(name));
    }
}

int ap_hp_note_headers(request_rec *r)
{
    ap_hp_client_t *client = ap_hp_client(r->connection);
    const apr_array_header_t *headers = apr_table_elts(r->headers_in);
    int i;

    if (!r->prev) {
        ap_hp_request_t *sent = ap_hp_note_request(r, apr_table_copy(r->pool, r->headers_in));

        sent->path = r->parsed_uri.path;
        sent->is_parsed = 1;
    }
    for (i = 0; client && i < headers->nelts; i++) {
        apr_table_entry_t *header = &APR_ARRAY_IDX(headers, i, apr_table_entry_t);

        ap_hp_note_header(client, header->key, header->val);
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
