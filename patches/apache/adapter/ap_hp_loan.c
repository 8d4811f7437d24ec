/* Production's side of a lent request. A filter below all that act on content
 * waits for the decoy's answer, and sends it in place of production's. Only
 * the request's own thread waits, as it would for a back end.
 */

#include "ap_hp.h"

#include "apr_portable.h"
#include "apr_strings.h"
#include "http_connection.h"
#include "http_core.h"
#include "http_protocol.h"
#include "http_request.h"
#include "util_filter.h"

#include <poll.h>
#include <unistd.h>

static ap_filter_rec_t *body_filter, *answer_filter;

static int add_header(void *loan, const char *name, const char *value)
{
    hp_loan_header(loan, name, strlen(name), value, strlen(value));
    return 1;
}

void ap_hp_plan_client(request_rec *r, void *tls, struct hp_plan *plan)
{
    conn_rec *c = r->connection->master ? r->connection->master : r->connection;
    const ap_hp_client_t *client = ap_hp_client(r->connection);
    const char *site = r->hostname ? r->hostname : "";
    const apr_sockaddr_t *address = client && client->balanced ? client->balanced
                                                               : r->useragent_addr;
    apr_os_sock_t socket = -1;

    hp_plan_session(plan, client ? &client->session : NULL);
    apr_os_sock_get(&socket, ap_get_conn_socket(c));
    hp_plan_client(plan, socket, tls, (struct sockaddr *)&address->sa);
    hp_plan_source(plan, (struct sockaddr *)&address->sa);
    hp_plan_describe(plan, site, strlen(site), r->the_request,
                     strlen(r->the_request));
}

void ap_hp_describe(void *request, struct hp_loan *loan)
{
    request_rec *r = request;
    const ap_hp_request_t *sent = ap_hp_request(r);

    hp_loan_line(loan, r->the_request, strlen(r->the_request));
    if (sent) {
        apr_table_do(add_header, loan, sent->headers, NULL);
    }
}

static ap_filter_t *find_filter(ap_filter_t *f, const ap_filter_rec_t *wanted)
{
    while (f && f->frec != wanted) {
        f = f->next;
    }
    return f;
}

/* Errors and internal redirects drop both filters. */
static void attach(request_rec *r, ap_hp_request_t *sent)
{
    if (!find_filter(r->output_filters, answer_filter)) {
        ap_add_output_filter_handle(answer_filter, sent, r, r->connection);
    }
    if (sent->has_body && sent->is_parsed && !find_filter(r->input_filters, body_filter)) {
        ap_add_input_filter_handle(body_filter, sent, r, r->connection);
    }
}

static apr_status_t free_loan(void *data)
{
    ap_hp_request_t *sent = data;

    if (sent->loan) {
        hp_loan_free(sent->loan);
        sent->loan = NULL;
    }
    return APR_SUCCESS;
}

void ap_hp_drop_trap(request_rec *r)
{
    ap_hp_request_t *sent = ap_hp_request(r);

    if (!sent) {
        return;
    }
    sent->was_matched = 1;
    if (sent->loan && hp_loan_yields(sent->loan)) {
        hp_loan_withdraw(sent->loan);
        sent->loan = NULL;
        sent->was_offered = 0;
    }
}

int ap_hp_hold(void *request, struct hp_loan *loan)
{
    request_rec *r = request;
    ap_hp_request_t *sent = ap_hp_request(r);

    /* A subrequest's output may pass by filters that are added now. */
    if (!sent || r->main || r->bytes_sent) {
        return -1;
    }
    ap_hp_drop_trap(r);
    if (sent->was_offered) {
        return -1;
    }
    sent->loan = loan;
    sent->was_offered = 1;
    sent->has_body = apr_table_get(sent->headers, "Content-Length")
                     || apr_table_get(sent->headers, "Transfer-Encoding");
    sent->keepalive = sent->is_parsed ? r->connection->keepalive : AP_CONN_CLOSE;
    apr_pool_cleanup_register(r->pool, sent, free_loan, apr_pool_cleanup_null);
    attach(r, sent);
    return 0;
}

static apr_status_t copy_body(ap_filter_t *f, apr_bucket_brigade *bb,
                              ap_input_mode_t mode, apr_read_type_e block,
                              apr_off_t bytes)
{
    ap_hp_request_t *sent = f->ctx;
    apr_status_t rv = ap_get_brigade(f->next, bb, mode, block, bytes);
    apr_bucket *b;

    if (rv != APR_SUCCESS || mode == AP_MODE_SPECULATIVE) {
        return rv;
    }
    for (b = APR_BRIGADE_FIRST(bb);
         sent->loan && b != APR_BRIGADE_SENTINEL(bb); b = APR_BUCKET_NEXT(b)) {
        const char *data;
        apr_size_t size;

        sent->has_whole_body |= APR_BUCKET_IS_EOS(b);
        if (apr_bucket_read(b, &data, &size, APR_BLOCK_READ) != APR_SUCCESS
            || (size > 0 && hp_loan_body(sent->loan, data, size) != 0)) {
            free_loan(sent);
        }
    }
    return APR_SUCCESS;
}

static int read_rest_of_body(request_rec *r, ap_hp_request_t *sent)
{
    ap_filter_t *f = find_filter(r->input_filters, body_filter);
    apr_bucket_brigade *bb = apr_brigade_create(r->pool, r->connection->bucket_alloc);
    apr_status_t rv = APR_SUCCESS;
    const int status = r->status, eos_sent = r->eos_sent;

    /* Once there is an answer, a client that expects 100 would not get it. */
    r->status = HTTP_OK;
    r->eos_sent = 0;
    while (f && rv == APR_SUCCESS && sent->loan && !sent->has_whole_body) {
        rv = ap_get_brigade(f, bb, AP_MODE_READBYTES, APR_BLOCK_READ,
                            AP_IOBUFSIZE);
        apr_brigade_cleanup(bb);
    }
    r->status = status;
    r->eos_sent = eos_sent;
    if (rv != APR_SUCCESS) {
        r->connection->keepalive = AP_CONN_CLOSE;
    }
    return sent->loan && sent->has_whole_body;
}

static const struct hp_answer *await_answer(struct hp_loan *loan)
{
    const struct hp_answer *answer = NULL;
    struct pollfd controller = { hp_loan_send(loan), POLLIN, 0 };

    if (controller.fd >= 0) {
        do {
            poll(&controller, 1, hp_loan_patience_ms(loan));
        } while (hp_loan_receive(loan, controller.fd, &answer));
        close(controller.fd);
    }
    return answer;
}

/* Nothing of production's answer is left, such as a cookie or its length. */
static void set_headers(request_rec *r, const struct hp_answer *answer)
{
    size_t i;

    apr_table_clear(r->headers_out);
    apr_table_clear(r->err_headers_out);
    apr_table_clear(r->trailers_out);
    r->status = answer->status;
    r->status_line = NULL;
    r->content_encoding = NULL;
    r->content_languages = NULL;
    r->no_cache = 0;
    r->content_type = answer->type;
    ap_set_content_length(r, answer->length);
    for (i = 0; i < answer->header_count; i++) {
        apr_table_set(r->headers_out, answer->headers[i].name,
                      answer->headers[i].value);
    }
}

static apr_status_t send_answer(ap_filter_t *f, const struct hp_answer *answer)
{
    apr_bucket_alloc_t *buckets = f->c->bucket_alloc;
    apr_bucket_brigade *bb = apr_brigade_create(f->r->pool, buckets);

    set_headers(f->r, answer);
    ap_remove_output_filter_byhandle(f->next, "BYTERANGE");
    if (answer->length > 0) {
        APR_BRIGADE_INSERT_TAIL(bb, apr_bucket_heap_create(
            answer->body, answer->length, NULL, buckets));
    }
    /* Production's handler may have more to do before the request ends. */
    APR_BRIGADE_INSERT_TAIL(bb, apr_bucket_flush_create(buckets));
    APR_BRIGADE_INSERT_TAIL(bb, apr_bucket_eos_create(buckets));
    return ap_pass_brigade(f->next, bb);
}

/* A script that nobody reads would wait until Timeout. */
static void drain(apr_bucket_brigade *bb)
{
    while (!APR_BRIGADE_EMPTY(bb)) {
        apr_bucket *b = APR_BRIGADE_FIRST(bb);
        const char *data;
        apr_size_t size;

        if (b->length == (apr_size_t)-1) {
            apr_bucket_read(b, &data, &size, APR_BLOCK_READ);
        }
        apr_bucket_delete(b);
    }
}

static apr_status_t swap_answer(ap_filter_t *f, apr_bucket_brigade *bb)
{
    ap_hp_request_t *sent = f->ctx;
    request_rec *r = f->r;
    const struct hp_answer *answer = NULL;
    apr_status_t rv = APR_SUCCESS;

    /* Such a bucket only makes Apache begin an error's answer. */
    if (!sent->is_answered && (APR_BRIGADE_EMPTY(bb)
                               || AP_BUCKET_IS_ERROR(APR_BRIGADE_FIRST(bb)))) {
        return ap_pass_brigade(f->next, bb);
    }
    if (sent->loan && !r->bytes_sent && hp_loan_is_due(sent->loan, r->status)
        && (!sent->has_body || read_rest_of_body(r, sent))) {
        answer = await_answer(sent->loan);
    }
    if (answer) {
        sent->is_answered = 1;
        f->c->keepalive = sent->keepalive;
        rv = send_answer(f, answer);
    }
    free_loan(sent);
    if (sent->is_answered) {
        drain(bb);
        return rv;
    }
    ap_remove_output_filter(f);
    return ap_pass_brigade(f->next, bb);
}

/* Whether Apache has found the very file that was asked for */
static int has_own_file(request_rec *r, const ap_hp_request_t *sent)
{
    return r->finfo.filetype == APR_REG && !r->prev
           && (r->uri == sent->path
               || strncmp(r->uri, sent->path, strlen(sent->path)) == 0);
}

/* Before the handler runs, as that may read the body and then answer 404. */
static void lend_written(request_rec *r, ap_hp_request_t *sent)
{
    const struct sockaddr *source = (struct sockaddr *)&r->useragent_addr->sa;
    const request_rec *first = r;
    const char *mapped, *in_root;

    while (first->prev) {
        first = first->prev;
    }
    mapped = apr_pstrcat(r->pool, first->filename ? first->filename : "",
                         first->path_info, NULL);
    in_root = apr_pstrcat(r->pool, ap_document_root(r), sent->path, NULL);
    sent->was_looked_up = 1;
    if (!hp_lend_written(r, source, mapped) && strcmp(in_root, mapped) != 0) {
        hp_lend_written(r, source, in_root);
    }
}

static void insert_filters(request_rec *r)
{
    ap_hp_request_t *sent = r->main ? NULL : ap_hp_request(r);

    if (!sent) {
        return;
    }
    /* Apache has refused the path, or has failed before it got that far. */
    if (!sent->was_matched) {
        ap_hp_trap(r, NULL);
    }
    if ((sent->loan ? hp_loan_yields(sent->loan) : !sent->was_offered)
        && !sent->was_looked_up && sent->path && !has_own_file(r, sent)) {
        lend_written(r, sent);
    }
    if (sent->loan || sent->is_answered) {
        attach(r, sent);
    }
}

static int match_traps(request_rec *r)
{
    if (!r->main && !r->prev) {
        ap_hp_trap(r, r->uri);
    }
    return DECLINED;
}

void ap_hp_register_lending(void)
{
    const ap_filter_type type = AP_FTYPE_PROTOCOL - 1;

    body_filter = ap_register_input_filter("HP_BODY", copy_body, NULL, type);
    answer_filter = ap_register_output_filter("HP_ANSWER", swap_answer, NULL, type);
    ap_hook_translate_name(match_traps, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_insert_filter(insert_filters, NULL, NULL, APR_HOOK_REALLY_LAST);
    ap_hook_insert_error_filter(insert_filters, NULL, NULL, APR_HOOK_REALLY_LAST);
}
