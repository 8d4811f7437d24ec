/* hp_fork, and production's side of a hand-off. */
#include "handoff.h"
#include "process.h"
#include "session.h"
#include "state.h"
#include "tls.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Holds all of libhp's own frames below hp_fork. */
#define OWN_STACK_BYTES 16384

/* Written only in a decoy. */
static bool granted;

int hp_granted(void)
{
    return state.decoy && granted;
}

int hp_flaw_open(const char *patch)
{
    if (!state.decoy)
        return false;
    for (size_t i = 0; i < state.decoy->n_disabled_patches; i++)
        if (strcmp(patch, state.decoy->disabled_patches[i]) == 0)
            return false;
    return true;
}

static bool send_released(const struct handoff *handoff)
{
    const struct hp_plan *plan = &handoff->plan;
    int numbers[CHANNEL_MAX_DESCRIPTORS];
    Hp__Released__File files[CHANNEL_MAX_DESCRIPTORS], *listed[CHANNEL_MAX_DESCRIPTORS];
    for (size_t i = 0; i < plan->descriptor_count; i++) {
        numbers[i] = plan->descriptors[i].number;
        listed[i] = &files[i];
        hp__released__file__init(&files[i]);
        if (plan->paths[i])
            files[i].path =
                (ProtobufCBinaryData){strlen(plan->paths[i]), (uint8_t *)plan->paths[i]};
    }
    Hp__Released released = HP__RELEASED__INIT;
    released.files = listed + 1;
    released.n_files = plan->descriptor_count - 1;

    Hp__Request request = HP__REQUEST__INIT;
    request.kind_case = HP__REQUEST__KIND_RELEASED;
    request.released = &released;
    return channel_send(handoff->channel, &request, numbers, plan->descriptor_count);
}

/* Gives the socket to the controller. Whatever the server now sends or closes, it is the dead one.
 */
__attribute__((noinline)) static enum hp_result let_go(const struct handoff *handoff, int pidfd)
{
    int dead = descriptor_dead_socket();
    bool released = dead >= 0 && send_released(handoff);
    if (released) {
        state.adapter->release(handoff->request);
        dup3(dead, handoff->plan.descriptors[0].number, O_CLOEXEC);
    } else {
        /* The child then ends by itself. A server would log one that died of a signal. */
        shutdown(handoff->channel, SHUT_RDWR);
    }
    if (dead >= 0)
        close(dead);
    tls_reseed();

    if (state.adapter->reaps_children)
        close(pidfd);
    else
        process_reap_later(pidfd);
    return released ? HP_DETACHED : HP_REJECT;
}

static enum hp_result split(struct handoff *handoff)
{
    int closed_signal[2], pidfd;
    if (pipe2(closed_signal, O_CLOEXEC) != 0)
        return HP_REJECT;
    tls_detach_keys(handoff->plan.tls);

    pid_t child = process_fork(state.adapter->reaps_children ? SIGCHLD : 0, &pidfd);
    if (child == 0) {
        (handoff->prepared ? handoff_capture : handoff_checkpoint)(handoff, closed_signal[1]);
        handoff_resume(handoff);
        return HP_DECOY;
    }
    close(closed_signal[1]);
    enum hp_result result = child < 0 ? HP_REJECT : let_go(handoff, pidfd);
    if (result == HP_DETACHED && !handoff->prepared)
        process_outlive(child);
    /* While the child holds other clients' sockets, closing one does not take it out of epoll. */
    wait_readable(closed_signal[0], state.timeout_ms);
    close(closed_signal[0]);
    return result;
}

__attribute__((noinline)) static enum hp_result attempt(const char *patch, void *request,
                                                        uintptr_t caller_stack)
{
    struct handoff handoff = {.request = request};
    struct hp_plan *plan = &handoff.plan;
    plan_init(plan);
    state.adapter->prepare(request, plan);
    if (!state.sealed)
        hp_plan_refuse(plan, "the worker has no baseline; see the server's error log");
    if (plan->descriptors[0].number < 0 || !scope.session || heap_session != scope.session->owner ||
        (state.dismantle && plan->session != scope.session))
        hp_plan_refuse(plan, "the request runs outside its connection's scope");
    for (size_t i = 0; i < plan->descriptor_count; i++)
        if (descriptor_was_log(plan->descriptors[i].number))
            hp_plan_refuse(plan,
                           "the connection has a descriptor that a decoy would take for a log");
    if (scope.stack_top - caller_stack > state.adapter->stack_depth)
        hp_plan_refuse(plan, "the honey-patch lies deeper in the stack than the adapter wipes");
    if (plan->tls && tls_is_in_handshake(plan->tls))
        hp_plan_refuse(plan, "the request came as TLS early data");
    if (!handoff_ask(&handoff, patch))
        return HP_REJECT;

    /* No handler of the server's may run in the child, where a reload would act on production. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &handoff.signal_mask);
    enum hp_result result = split(&handoff);
    if (result != HP_DECOY)
        close(handoff.channel);
    pthread_sigmask(SIG_SETMASK, &handoff.signal_mask, NULL);
    return result;
}

enum hp_result hp_fork(const char *patch, void *request)
{
    if (!state.adapter || !patch)
        return HP_REJECT;
    if (!state.decoy) {
        int saved_errno = errno;
        wipe_stack_from(stack_pointer() - OWN_STACK_BYTES);
        enum hp_result result = attempt(patch, request, stack_pointer());
        if (result != HP_DECOY) {
            errno = saved_errno;
            return result;
        }
    }
    granted = hp_flaw_open(patch);
    return granted ? HP_DECOY : HP_REJECT;
}
