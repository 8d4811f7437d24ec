#include "question.h"

#include "session.h"
#include "state.h"

#include <netinet/in.h>
#include <sys/un.h>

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
void question_describe(struct question *question, const struct hp_plan *plan,
                       const struct hp_session *session, const char *patch)
{
    *question = (struct question){HP__REQUEST__INIT, HP__ASK__INIT, state.hello, {0}, {0}};
    question->request.kind_case = HP__REQUEST__KIND_ASK;
    Hp__Ask *ask = question->request.ask = &question->ask;
    struct sockaddr *peer = (struct sockaddr *)&question->peer;
    struct sockaddr *local = (struct sockaddr *)&question->local;
    socklen_t peer_size = sizeof question->peer, local_size = sizeof question->local;
    getpeername(plan->descriptors[0].number, peer, &peer_size);
    getsockname(plan->descriptors[0].number, local, &local_size);
    uint32_t marks = session ? session->marks : 0;

    ask->worker = state.sealed || state.hello.failure[0] ? &question->worker : NULL;
    ask->patch = (char *)patch;
    ask->peer = address_bytes(peer);
    ask->local = address_bytes(local);
    /* A decoy finds the listener by this, and a proxy may come by a Unix socket. */
    if (local->sa_family == AF_UNIX)
        ask->local.len = sizeof(struct sockaddr_un);
    ask->claimed = address_bytes(plan->claimed);
    ask->source = address_bytes(plan->source);
    ask->browser = (marks & MARK_BROWSER) != 0;
    ask->browsers_connection = marks_show_browser(marks);
    ask->forwarded = (marks & MARK_FORWARDED) != 0;
    ask->proxied = (marks & MARK_PROXY) != 0;
    ask->site = plan->site;
    ask->request = plan->request;
    ask->tls = plan->tls != NULL;
    ask->has_files = plan->descriptor_count > 1;
}

void question_set_obstacle(struct question *question, const char *obstacle)
{
    question->worker.n_modules = 0;
    question->ask.obstacle = (char *)obstacle;
}

void question_prepare(struct question *question, struct hp_plan *plan, void *request,
                      const char *patch)
{
    plan_init(plan);
    state.prepare(request, plan);
    question_describe(question, plan, plan->session, patch);
}
