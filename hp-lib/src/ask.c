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

/*
 * Only the socket's addresses are sent. The socket itself, waiting in a stopped controller's
 * queue, would keep the client from seeing the server close it.
 */
static bool send_ask(const struct handoff *handoff, const char *patch)
{
    const struct hp_plan *plan = &handoff->plan;
    struct sockaddr_storage peer = {0}, local = {0};
    socklen_t peer_size = sizeof peer, local_size = sizeof local;
    getpeername(plan->descriptors[0].number, (struct sockaddr *)&peer, &peer_size);
    getsockname(plan->descriptors[0].number, (struct sockaddr *)&local, &local_size);
    uint32_t marks = scope.session ? scope.session->marks : 0;

    Hp__Ask ask = HP__ASK__INIT;
    ask.worker = state.sealed ? &state.baseline : NULL;
    ask.patch = (char *)patch;
    ask.peer = address_bytes((struct sockaddr *)&peer);
    ask.local = address_bytes((struct sockaddr *)&local);
    ask.claimed = address_bytes(plan->claimed);
    ask.browser = (marks & MARK_BROWSER) != 0;
    ask.forwarded = (marks & MARK_FORWARDED) != 0;
    ask.obstacle = (char *)plan->obstacle;
    ask.site = plan->site;
    ask.request = plan->request;
    ask.tls = plan->tls != NULL;
    struct traffic_secrets secrets;
    if (plan->tls && !plan->obstacle && !ask.forwarded) {
        traffic_describe(plan->tls, &secrets);
        ask.secrets = &secrets.message;
    }

    Hp__Request request = HP__REQUEST__INIT;
    request.kind_case = HP__REQUEST__KIND_ASK;
    request.ask = &ask;
    bool sent = channel_send(handoff->channel, &request, NULL, 0);
    OPENSSL_cleanse(&secrets, sizeof secrets);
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
    if (monotonic_ms() < __atomic_load_n(&silent_until, __ATOMIC_RELAXED))
        return false;
    handoff->channel = channel_connect();
    if (handoff->channel < 0)
        return false;
    if (send_ask(handoff, patch) && !handoff->plan.obstacle && await_admission(handoff))
        return true;
    close(handoff->channel);
    return false;
}
