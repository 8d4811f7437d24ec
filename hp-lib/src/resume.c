/* The first code to run in a decoy. */
#include "arena.h"
#include "handoff.h"
#include "heap.h"
#include "process.h"
#include "state.h"

#include <unistd.h>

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
