/*
 * li_hp_trap - a request, as libhp matches it against the traps
 */
#include "first.h"

#include "li_hp.h"

#include <stdlib.h>
#include <string.h>

#include "base.h"
#include "http_header.h"
#include "http_kv.h"

static struct hp_text li_hp_text (const buffer * const b) {
    return (struct hp_text){ BUF_PTR_LEN(b) };
}

static int li_hp_is_ruled_out (const request_st * const r) {
    const unsigned char * const starts =
      hp_trap_sift(BUF_PTR_LEN(&r->uri.path), BUF_PTR_LEN(&r->uri.query));
    for (uint32_t i = 0; starts && i < r->rqst_headers.used; ++i) {
        const buffer * const value = &((data_string *)r->rqst_headers.data[i])->value;
        if (!buffer_is_blank(value) && starts[(unsigned char)value->ptr[0]]) return 0;
    }
    return NULL != starts;
}

/* lighttpd refuses a GET with a body, and closes the connection afterwards.
 * This is how much to read all the same, for the loan alone. */
static off_t li_hp_refused_body (const request_st * const r) {
    const buffer * const length =
      http_header_request_get(r, HTTP_HEADER_CONTENT_LENGTH, CONST_STR_LEN("Content-Length"));
    if (400 != r->http_status || NULL == length || r->http_version > HTTP_VERSION_1_1) return 0;
    const long long size = strtoll(length->ptr, NULL, 10);
    return size > 0 && size <= HP_LOAN_MAX_BODY_BYTES ? size : 0;
}

void li_hp_trap (request_st * const r) {
    const buffer * const target = &r->target_orig;
    const uint32_t query_length = buffer_clen(&r->uri.query);
    const int is_as_sent =
      buffer_clen(target) == buffer_clen(&r->uri.path) + query_length + (query_length > 0);
    if ((is_as_sent && li_hp_is_ruled_out(r)) || buffer_is_blank(&r->uri.path)
        || li_hp_has_loan(r))
        return;

    const size_t raw_length = strcspn(target->ptr, "?");
    const struct hp_request parts = {
      .method = li_hp_text(http_method_buf(r->http_method)),
      .site = li_hp_text(&r->uri.authority),
      .path = li_hp_text(&r->uri.path),
      .raw_path = { target->ptr, raw_length == buffer_clen(&r->uri.path) ? 0 : raw_length },
      .query = li_hp_text(&r->uri.query)
    };
    if (!hp_trap_matches(r, &parts)) return;

    li_hp_find_client(r);
    const off_t refused = li_hp_refused_body(r);
    if (refused) r->reqbody_length = refused;
    const int is_held = hp_trap(r, &parts);
    if (refused && is_held) r->state = CON_STATE_READ_POST;
    if (refused && !is_held) r->reqbody_length = 0;
}
