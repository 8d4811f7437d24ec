/* A request, as libhp matches it against the traps. */

#include "ap_hp.h"

static struct hp_text text_of(const char *text)
{
    return (struct hp_text) { text, text ? strlen(text) : 0 };
}

static int is_ruled_out(const struct hp_request *parts, const apr_table_t *sent)
{
    const apr_array_header_t *headers = apr_table_elts(sent);
    const unsigned char *starts = hp_trap_sift(parts->path.start, parts->path.length,
                                               parts->query.start, parts->query.length);
    int i;

    for (i = 0; starts && i < headers->nelts; i++) {
        if (starts[(unsigned char)APR_ARRAY_IDX(headers, i, apr_table_entry_t).val[0]]) {
            return 0;
        }
    }
    return starts != NULL;
}

void ap_hp_trap(request_rec *r, const char *normalised_path)
{
    ap_hp_request_t *sent = ap_hp_request(r);
    const request_rec *first = r;
    struct hp_request parts = { .path = text_of(normalised_path) };
    const char *end;

    if (!sent || sent->was_matched) {
        return;
    }
    sent->was_matched = 1;
    while (first->prev) {
        first = first->prev;
    }
    if (sent->was_offered || !sent->is_parsed || !first->unparsed_uri) {
        return;
    }
    end = strchrnul(first->unparsed_uri, '?');
    parts.query = text_of(*end ? end + 1 : NULL);
    if ((size_t)(end - first->unparsed_uri) != parts.path.length) {
        parts.raw_path = (struct hp_text) { first->unparsed_uri, end - first->unparsed_uri };
    }
    else if (is_ruled_out(&parts, sent->headers)) {
        return;
    }
    parts.method = text_of(first->method);
    parts.site = text_of(r->hostname);
    hp_trap(r, &parts);
}
