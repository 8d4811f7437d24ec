/*
 * li_hp_loan - production's side of a lent request: its own answer waits,
 * and the decoy's is sent instead if one comes
 */
#include "first.h"

#include "li_hp.h"

#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base.h"
#include "fdevent.h"
#include "plugin.h"
#include "plugins.h"

struct li_hp_loan {
    struct li_hp_loan *next;
    request_st *r;
    struct hp_loan *loan;
    enum { READING_BODY, WORKING, WAITING, SETTLED } stage;

    /* what http_response_prepare() had decided, while the body is read */
    const plugin *handler_module;
    handler_t rc;
    unsigned short streaming;
    char finished;

    fdnode *controller, *timer;
    const struct hp_answer *answer;
};

static struct li_hp_loan ** li_hp_find_loan (const request_st * const r) {
    struct li_hp_loan **link = &r->con->hp.loans;
    while (*link && (*link)->r != r) link = &(*link)->next;
    return link;
}

static void li_hp_hang_up (struct li_hp_loan * const held) {
    fdevents * const ev = held->r->con->srv->ev;
    fdnode * const nodes[] = { held->controller, held->timer };
    for (int i = 0; i < 2; ++i) {
        if (NULL == nodes[i]) continue;
        fdevent_fdnode_event_del(ev, nodes[i]);
        fdevent_sched_close(ev, nodes[i]);
    }
    held->controller = held->timer = NULL;
    held->stage = SETTLED;
}

static void li_hp_end_loan (request_st * const r) {
    struct li_hp_loan ** const link = li_hp_find_loan(r);
    struct li_hp_loan * const held = *link;
    if (NULL == held) return;
    *link = held->next;
    li_hp_hang_up(held);
    hp_loan_free(held->loan);
    free(held);
}

int li_hp_has_loan (const request_st * const r) {
    return NULL != *li_hp_find_loan(r);
}

static int li_hp_may_hold (const request_st * const r) {
    const struct li_hp_loan * const held = *li_hp_find_loan(r);
    return NULL == held || hp_loan_yields(held->loan);
}

static int li_hp_hold (void * const request, struct hp_loan * const loan) {
    request_st * const r = request;
    struct li_hp_loan ** const link = li_hp_find_loan(r);
    if (!li_hp_may_hold(r)) return -1;
    if (*link) {
        hp_loan_withdraw((*link)->loan);
        (*link)->loan = loan;
        return 0;
    }
    if (NULL == (*link = calloc(1, sizeof(**link)))) return -1;
    (*link)->r = r;
    (*link)->loan = loan;
    (*link)->stage = r->reqbody_length ? READING_BODY : WORKING;
    r->con->hp.end_loan = li_hp_end_loan;
    return 0;
}


#define STREAMING (FDEVENT_STREAM_REQUEST|FDEVENT_STREAM_REQUEST_BUFMIN)

/* Stands in for the request's handler, which would use the body up. */
static handler_t li_hp_read_body (request_st * const r, void * const unused) {
    UNUSED(unused);
    struct li_hp_loan * const held = *li_hp_find_loan(r);
    const plugin * const stand_in = r->handler_module;
    const handler_t rc = r->con->reqbody_read(r);
    if (HANDLER_WAIT_FOR_EVENT == rc && r->reqbody_queue.bytes_in <= HP_LOAN_MAX_BODY_BYTES)
        return rc;

    const plugin * const p = held->handler_module;
    const handler_t prepared = held->rc;
    const char finished = held->finished;
    r->conf.stream_request_body |= held->streaming;
    held->stage = WORKING;
    if (HANDLER_GO_ON != rc || !li_hp_copy_body(r, held->loan))
        li_hp_end_loan(r);
    /*(a malformed body has its own answer)*/
    if (HANDLER_ERROR == rc || r->handler_module != stand_in) return rc;
    r->handler_module = p;
    r->resp_body_finished = finished;
    return HANDLER_GO_ON == prepared && p ? p->handle_subrequest(r, p->data) : prepared;
}

handler_t li_hp_prepared (request_st * const r, const handler_t rc) {
    static const plugin reader = { .name = "hp", .handle_subrequest = li_hp_read_body };
    if (HANDLER_GO_ON != rc && HANDLER_FINISHED != rc) return rc;
    if (li_hp_may_hold(r)) li_hp_lend_written(r);

    struct li_hp_loan * const held = *li_hp_find_loan(r);
    if (NULL == held || READING_BODY != held->stage) return rc;
    if (r->reqbody_length > HP_LOAN_MAX_BODY_BYTES || r->reqbody_length < -1) {
        li_hp_end_loan(r);
        return rc;
    }
    held->handler_module = r->handler_module;
    held->rc = rc;
    held->streaming = r->conf.stream_request_body & STREAMING;
    r->conf.stream_request_body &= ~STREAMING;
    held->finished = r->resp_body_finished;
    r->resp_body_finished = 0; /*(or the answer would be sent meanwhile)*/
    r->handler_module = &reader;
    return HANDLER_GO_ON;
}


static void li_hp_set_timer (const struct li_hp_loan * const held) {
    const int ms = hp_loan_patience_ms(held->loan);
    const struct itimerspec once = { .it_value = { ms / 1000, ms % 1000 * 1000000L } };
    timerfd_settime(held->timer->fd, 0, &once, NULL);
}

static handler_t li_hp_receive (void * const context, const int revents) {
    UNUSED(revents);
    struct li_hp_loan * const held = context;
    if (hp_loan_receive(held->loan, held->controller->fd, &held->answer))
        li_hp_set_timer(held);
    else {
        li_hp_hang_up(held);
        joblist_append(held->r->con);
    }
    return HANDLER_FINISHED;
}

static fdnode * li_hp_watch (struct li_hp_loan * const held, const int fd) {
    server * const srv = held->r->con->srv;
    if (fd >= srv->max_fds) close(fd);
    if (fd < 0 || fd >= srv->max_fds) return NULL;
    fdnode * const node = fdevent_register(srv->ev, fd, li_hp_receive, held);
    fdevent_fdnode_event_set(srv->ev, node, FDEVENT_IN);
    ++srv->cur_fds;
    return node;
}

static void li_hp_send (struct li_hp_loan * const held) {
    held->stage = WAITING;
    if ((held->timer = li_hp_watch(held, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)))
        && (held->controller = li_hp_watch(held, hp_loan_send(held->loan))))
        li_hp_set_timer(held);
    else
        li_hp_hang_up(held);
}

int li_hp_only_waits (const request_st * const r) {
    const struct li_hp_loan * const held = *li_hp_find_loan(r);
    return held && held->stage >= WAITING
        && (r->resp_body_finished || NULL == r->handler_module);
}

handler_t li_hp_choose_answer (request_st * const r, handler_t (*fixed)(request_st *)) {
    if (404 == r->http_status && 0 == r->reqbody_length && li_hp_may_hold(r))
        li_hp_lend_written(r);

    struct li_hp_loan * const held = *li_hp_find_loan(r);
    if (held && WORKING == held->stage && r->http_status >= 200
        && hp_loan_is_due(held->loan, r->http_status))
        li_hp_send(held);
    if (held && WAITING == held->stage) return HANDLER_WAIT_FOR_EVENT;

    const int is_lent = held && held->answer;
    if (is_lent) li_hp_set_answer(r, held->answer);
    li_hp_end_loan(r);
    return is_lent ? HANDLER_GO_ON : fixed(r);
}


const struct hp_lender li_hp_lender = {
    .size = sizeof(struct hp_lender),
    .server = "lighttpd",
    .describe = li_hp_describe,
    .hold = li_hp_hold,
    .adopt = li_hp_adopt
};
