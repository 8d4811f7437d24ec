/*
 * li_hp_message - a lent request and its answer, between lighttpd's form and libhp's
 */
#include "first.h"

#include "li_hp.h"

#include <string.h>

#include "base.h"
#include "chunk.h"
#include "http_header.h"
#include "http_kv.h"
#include "plugin.h"
#include "plugins.h"
#include "response.h"

const buffer * li_hp_request_line (const request_st * const r) {
    buffer * const line = r->tmp_buf;
    buffer_clear(line);
    http_method_append(line, r->error_handler_saved_status > 0
                             ? r->error_handler_saved_method : r->http_method);
    buffer_append_char(line, ' ');
    buffer_append_string_buffer(line, &r->target_orig);
    buffer_append_char(line, ' ');
    http_version_append(line, r->http_version);
    return line;
}

/* whether this module is known to put no secret into a request's headers */
static int li_hp_leaves_headers (const char * const name) {
    static const char * const known[] = {
      "access", "accesslog", "alias", "auth", "authn_file", "cgi", "deflate", "dirlisting",
      "evhost", "expire", "extforward", "fastcgi", "h2", "indexfile", "openssl", "proxy",
      "redirect", "rewrite", "scgi", "simple_vhost", "ssi", "staticfile", "status", "userdir",
      "webdav"
    };
    for (size_t i = 0; i < sizeof(known)/sizeof(*known); ++i) {
        if (0 == strcmp(name, known[i])) return 1;
    }
    return 0;
}

void li_hp_describe (void * const request, struct hp_loan * const loan) {
    const request_st * const r = request;
    const server * const srv = r->con->srv;
    const buffer * const line = li_hp_request_line(r);
    hp_loan_line(loan, BUF_PTR_LEN(line));
    for (uint32_t i = 0; i < r->rqst_headers.used; ++i) {
        const data_string * const header = (data_string *)r->rqst_headers.data[i];
        if (!buffer_is_blank(&header->value))
            hp_loan_header(loan, BUF_PTR_LEN(&header->key), BUF_PTR_LEN(&header->value));
    }
    for (uint32_t i = 0; i < srv->plugins.used; ++i) {
        if (!li_hp_leaves_headers(((plugin **)srv->plugins.ptr)[i]->name))
            hp_loan_edited(loan);
    }
}

int li_hp_copy_body (request_st * const r, struct hp_loan * const loan) {
    chunkqueue * const copy = chunkqueue_init(NULL);
    chunkqueue_append_cq_range(copy, &r->reqbody_queue, 0, r->reqbody_length);
    int copied = chunkqueue_length(copy) == r->reqbody_length;
    for (off_t left; copied && (left = chunkqueue_length(copy)) > 0; ) {
        char piece[4096];
        const uint32_t size = left < (off_t)sizeof(piece) ? (uint32_t)left : sizeof(piece);
        copied = 0 == chunkqueue_read_data(copy, piece, size, r->conf.errh)
              && 0 == hp_loan_body(loan, piece, size);
    }
    chunkqueue_free(copy);
    return copied;
}

static void li_hp_set_header (request_st * const r, const char * const name, const char * const value) {
    const uint32_t len = (uint32_t)strlen(name);
    http_header_response_set(r, http_header_hkey_get(name, len), name, len, value, strlen(value));
}

/* Nothing of production's answer is left, and no module sees this one. */
void li_hp_set_answer (request_st * const r, const struct hp_answer * const answer) {
    if (r->handler_module && !r->resp_body_finished)
        plugins_call_handle_request_reset(r); /*(lets go of the back end)*/
    http_response_reset(r);
    r->http_status = answer->status;
    r->resp_body_finished = 1;
    li_hp_set_header(r, "Content-Type", answer->type);
    for (size_t i = 0; i < answer->header_count; ++i)
        li_hp_set_header(r, answer->headers[i].name, answer->headers[i].value);
    if (204 != answer->status)
        buffer_append_int(http_header_response_set_ptr(r, HTTP_HEADER_CONTENT_LENGTH,
                            CONST_STR_LEN("Content-Length")), (intmax_t)answer->length);
    if (HTTP_METHOD_HEAD != r->http_method && answer->length)
        chunkqueue_append_mem(&r->write_queue, answer->body, answer->length);
}

void li_hp_lend_written (request_st * const r) {
    const struct sockaddr * const source = (struct sockaddr *)CLIENT_ADDRESS(r);
    if (buffer_is_blank(&r->physical.path) || hp_lend_written(r, source, r->physical.path.ptr)
        || buffer_is_equal(&r->target, &r->target_orig))
        return;

    /* an error handler or a front controller may have taken the path's place */
    buffer * const path = buffer_init();
    buffer_copy_string_len(path, r->target_orig.ptr, strcspn(r->target_orig.ptr, "?"));
    buffer_urldecode_path(path);
    buffer * const file = buffer_init();
    buffer_copy_path_len2(file, BUF_PTR_LEN(&r->physical.doc_root), BUF_PTR_LEN(path));
    hp_lend_written(r, source, file->ptr);
    buffer_free(file);
    buffer_free(path);
}
