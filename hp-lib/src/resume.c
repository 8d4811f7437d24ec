/* The first code to run in a decoy. */
#include "arena.h"
#include "handoff.h"
#include "heap.h"
#include "process.h"
#include "state.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define GO_MS 10000

/* Not inlined: addresses of thread-local data from before the hand-off must not be reused here. */
__attribute__((noinline)) void handoff_resume(struct handoff *handoff)
{
    const struct hp_plan *plan = &handoff->plan;
    int received[CHANNEL_MAX_DESCRIPTORS];

    /* A baseline says so already, but a whole dump that a measurement restores does not. */
    heap_phase = HEAP_FORKED;
    if (!arena_grow() || !wait_readable(handoff->channel, (int)handoff->park_ms))
        _exit(1);
    Hp__Go *go =
        channel_receive(handoff->channel, &hp__go__descriptor, received, plan->descriptor_count);
    close(handoff->channel);
    if (!go || !go->confined ||
        !descriptors_restore(received, plan->descriptors, plan->descriptor_count))
        _exit(1);

    state.decoy = go;
    if (state.adapter->resume(handoff->request, plan->saved) != 0)
        _exit(1);
}

static struct sockaddr *address_from(ProtobufCBinaryData bytes, struct sockaddr_storage *room)
{
    *room = (struct sockaddr_storage){0};
    if (bytes.len > 0 && bytes.len <= sizeof *room)
        memcpy(room, bytes.data, bytes.len);
    return (struct sockaddr *)room;
}

void resume_replaying(int channel, int connection)
{
    static struct sockaddr_storage client, local;
    if (!state.lender || !arena_grow() || !wait_readable(channel, GO_MS))
        _exit(1);
    Hp__Go *go = channel_receive(channel, &hp__go__descriptor, NULL, 0);
    close(channel);
    struct descriptor wanted = {descriptors_first_unused(), O_RDWR | O_NONBLOCK, FD_CLOEXEC};
    if (!go || !go->confined || !descriptors_restore(&connection, &wanted, 1))
        _exit(1);

    /* The sealing fork had them all blocked. */
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    state.decoy = go;
    if (state.lender->adopt(wanted.number, address_from(go->client, &client),
                            address_from(go->local, &local), go->tls) == 0)
        state.adapter->serve();
    _exit(0);
}
