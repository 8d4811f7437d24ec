#include "flood.h"
#include "handoff.h"
#include "process.h"
#include "report.h"
#include "session.h"
#include "stall.h"
#include "state.h"
#include "traffic.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static ProtobufCBinaryData address_bytes(const struct sockaddr *address)
{
    size_t size = 0;
    if (address && address->sa_family == AF_INET)
        size = sizeof(struct sockaddr_in);
    if (address && address->sa_family == AF_INET6)
        size = sizeof(struct sockaddr_in6);
    return (ProtobufCBinaryData){size, (uint8_t *)address};
}

/* A request, and the addresses that it points to. */
struct question {
    Hp__Request request;
    Hp__Ask ask;
    Hp__Hello worker;
    struct sockaddr_storage peer, local;
};

/*
 * Only the socket's addresses are sent. The socket itself, waiting in a stopped controller's
 * queue, would keep the client from seeing the server close it.
 */
static void describe(struct question *question, const struct hp_plan *plan, const char *patch)
{
    *question = (struct question){HP__REQUEST__INIT, HP__ASK__INIT, state.hello, {0}, {0}};
    question->request.kind_case = HP__REQUEST__KIND_ASK;
    Hp__Ask *ask = question->request.ask = &question->ask;
    struct sockaddr *peer = (struct sockaddr *)&question->peer;
    struct sockaddr *local = (struct sockaddr *)&question->local;
    socklen_t peer_size = sizeof question->peer, local_size = sizeof question->local;
    getpeername(plan->descriptors[0].number, peer, &peer_size);
    getsockname(plan->descriptors[0].number, local, &local_size);
    uint32_t marks = scope.session ? scope.session->marks : 0;

    ask->worker = state.sealed || state.hello.failure[0] ? &question->worker : NULL;
    ask->patch = (char *)patch;
    ask->peer = address_bytes(peer);
    ask->local = address_bytes(local);
    ask->claimed = address_bytes(plan->claimed);
    ask->browser = (marks & MARK_BROWSER) != 0;
    ask->forwarded = (marks & MARK_FORWARDED) != 0;
    ask->proxied = (marks & MARK_PROXY) != 0;
    ask->site = plan->site;
    ask->request = plan->request;
    ask->tls = plan->tls != NULL;
}

/* Whether the controller has said, by the link beside its socket, that it would refuse. */
static bool is_ruled_out(const Hp__Ask *ask)
{
    char path[sizeof state.controller.sun_path + sizeof ".admits"], whom[16] = "";
    (void)snprintf(path, sizeof path, "%s.admits", state.controller.sun_path);
    if (readlink(path, whom, sizeof whom - 1) < 0)
        return false;
    return strcmp(whom, "nobody") == 0 || (ask->browser && strcmp(whom, "tools") == 0);
}

/* Why waiting for a verdict would only hold up other clients, or null. */
static const char *obstacle_of(const struct hp_plan *plan, const Hp__Ask *ask)
{
    if (plan->obstacle)
        return plan->obstacle;
    if (ask->forwarded || ask->proxied)
        return "others may share the connection";
    if (is_ruled_out(ask))
        return "the controller was admitting no such connection";
    if (stall_lasts())
        return "the controller was behind with its answers";
    return NULL;
}

static bool send_ask(const struct handoff *handoff, struct question *question)
{
    struct traffic_secrets secrets;
    if (handoff->plan.tls) {
        traffic_describe(handoff->plan.tls, &secrets);
        question->ask.secrets = &secrets.message;
    }
    bool sent = report_send(handoff->channel, &question->request);
    question->ask.secrets = NULL;
    OPENSSL_cleanse(&secrets, sizeof secrets);
    return sent;
}

static bool read_verdict(struct handoff *handoff)
{
    Hp__Verdict *verdict = channel_receive(handoff->channel, &hp__verdict__descriptor, NULL, 0);
    if (!verdict)
        return false;
    /* An older controller names no method, and would leave the worker's changes out. */
    bool admitted = verdict->admitted &&
                    (verdict->method != HP__VERDICT__METHOD__UNSTATED || state.changes.count == 0);
    handoff->prepared = verdict->method == HP__VERDICT__METHOD__PREPARED && state.dismantle;
    handoff->park_ms = verdict->park_ms;
    handoff->keep_pages = verdict->keep_pages;
    hp__verdict__free_unpacked(verdict, NULL);
    return admitted;
}

static bool ask_and_wait(struct handoff *handoff, struct question *question)
{
    handoff->channel = report_connect();
    if (handoff->channel < 0)
        return false;
    bool sent = send_ask(handoff, question);
    if (sent && !wait_readable(handoff->channel, state.timeout_ms)) {
        stall_note_timeout(handoff->channel);
        return false;
    }
    if (sent && read_verdict(handoff))
        return true;
    close(handoff->channel);
    return false;
}

bool handoff_ask(struct handoff *handoff, const char *patch)
{
    long long began = monotonic_ms();
    struct question question;
    describe(&question, &handoff->plan, patch);
    uint64_t source = flood_source(&question.ask);
    const char *obstacle = obstacle_of(&handoff->plan, &question.ask);
    bool flooding = flood_is_under_way(source);

    if (obstacle || flooding) {
        question.worker.n_modules = 0;
        question.ask.obstacle = (char *)(obstacle ? obstacle : "the source is flooding");
    }
    if (flooding) {
        report_in_bulk(&question.request);
        return false;
    }
    if (obstacle)
        report_alone(&question.request);
    bool admitted = !obstacle && ask_and_wait(handoff, &question);
    long long waited_ms = monotonic_ms() - began;
    bool is_flooder = !admitted && flood_note_refusal(source, waited_ms);
    /* Floods and timeouts have been charged already. */
    if (!is_flooder && waited_ms < state.timeout_ms)
        stall_note_verdict(waited_ms);
    return admitted;
}
