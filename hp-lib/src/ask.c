#include "flood.h"
#include "handoff.h"
#include "process.h"
#include "session.h"
#include "state.h"
#include "traffic.h"

#include <netinet/in.h>
#include <unistd.h>

#define SILENCE_MS 1000

/* A stalled controller costs each worker one timeout a second, however many probes arrive. */
static long long silent_until;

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
    struct sockaddr_storage peer, local;
};

/*
 * Only the socket's addresses are sent. The socket itself, waiting in a stopped controller's
 * queue, would keep the client from seeing the server close it.
 */
static void describe(struct question *question, const struct hp_plan *plan, const char *patch)
{
    *question = (struct question){HP__REQUEST__INIT, HP__ASK__INIT, {0}, {0}};
    question->request.kind_case = HP__REQUEST__KIND_ASK;
    Hp__Ask *ask = question->request.ask = &question->ask;
    struct sockaddr *peer = (struct sockaddr *)&question->peer;
    struct sockaddr *local = (struct sockaddr *)&question->local;
    socklen_t peer_size = sizeof question->peer, local_size = sizeof question->local;
    getpeername(plan->descriptors[0].number, peer, &peer_size);
    getsockname(plan->descriptors[0].number, local, &local_size);
    uint32_t marks = scope.session ? scope.session->marks : 0;

    ask->worker = state.sealed ? &state.baseline : NULL;
    ask->patch = (char *)patch;
    ask->peer = address_bytes(peer);
    ask->local = address_bytes(local);
    ask->claimed = address_bytes(plan->claimed);
    ask->browser = (marks & MARK_BROWSER) != 0;
    ask->forwarded = (marks & MARK_FORWARDED) != 0;
    ask->obstacle = (char *)plan->obstacle;
    ask->site = plan->site;
    ask->request = plan->request;
    ask->tls = plan->tls != NULL;
}

static bool send_ask(const struct handoff *handoff, struct question *question)
{
    const struct hp_plan *plan = &handoff->plan;
    struct traffic_secrets secrets;
    if (plan->tls && !plan->obstacle && !question->ask.forwarded) {
        traffic_describe(plan->tls, &secrets);
        question->ask.secrets = &secrets.message;
    }
    bool sent = channel_send(handoff->channel, &question->request, NULL, 0);
    question->ask.secrets = NULL;
    OPENSSL_cleanse(&secrets, sizeof secrets);
    return sent;
}

static bool report_as_flood(struct question *question)
{
    char *obstacle = question->ask.obstacle;
    question->ask.obstacle = obstacle ? obstacle : "the source is flooding";
    bool sent = flood_report(&question->request);
    question->ask.obstacle = obstacle;
    return sent;
}

static bool await_admission(struct handoff *handoff)
{
    if (!wait_readable(handoff->channel, state.timeout_ms)) {
        __atomic_store_n(&silent_until, monotonic_ms() + SILENCE_MS, __ATOMIC_RELAXED);
        return false;
    }
    Hp__Verdict *verdict = channel_receive(handoff->channel, &hp__verdict__descriptor, NULL, 0);
    if (!verdict)
        return false;
    bool admitted = verdict->admitted;
    handoff->park_ms = verdict->park_ms;
    handoff->keep_pages = verdict->keep_pages;
    hp__verdict__free_unpacked(verdict, NULL);
    return admitted;
}

bool handoff_ask(struct handoff *handoff, const char *patch)
{
    long long began = monotonic_ms();
    if (began < __atomic_load_n(&silent_until, __ATOMIC_RELAXED))
        return false;
    struct question question;
    describe(&question, &handoff->plan, patch);
    uint64_t source = flood_source(&question.ask);
    if (flood_is_under_way(source) && report_as_flood(&question))
        return false;

    handoff->channel = channel_connect();
    if (handoff->channel < 0)
        return false;
    bool admitted =
        send_ask(handoff, &question) && !handoff->plan.obstacle && await_admission(handoff);
    if (!admitted) {
        close(handoff->channel);
        flood_note_refusal(source, monotonic_ms() - began);
    }
    return admitted;
}
