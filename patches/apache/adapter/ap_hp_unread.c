/* The headers of a request whose first line has met a honey-patch. */

#include "ap_hp.h"

#include "http_config.h"
#include "util_filter.h"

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
    apr_table_t *headers = ap_hp_note_request(r, apr_table_make(r->pool, 8))->headers;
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
        ap_hp_note_header(client, name, value);
        if (ap_hp_configured(ap_conftree, "RemoteIPHeader", is_header, name, r->pool)) {
            hp_session_forwarded(&client->session);
        }
    }
    return 0;
}
