#include "template.h"

#include "difference.h"
#include "generation.h"
#include "handoff.h"
#include "maps.h"
#include "park.h"
#include "process.h"
#include "shared.h"
#include "state.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PARKING_MS 1000
#define FOR_EVER_MS (100LL * 365 * 24 * 60 * 60 * 1000)
/* Larger files are data, such as Unicode tables, of which a request reads little. */
#define MAX_PRELOADED_BYTES ((size_t)8 << 20)

#define REPLAY_STACK_BYTES ((size_t)8 << 20)

enum order { APPLY_DIFFERENCE, SERVE_CONNECTION };

/* Any other stack could lie where a connection's does. */
static _Alignas(16) char stack[64 << 10];

static bool keep_the_stack(struct range_list *keep, uintptr_t stack_bottom, void *unused)
{
    return range_list_init(keep, 2) &&
           range_list_add(keep, stack_bottom, (uintptr_t)stack + sizeof stack);
}

/* Otherwise the first request would wait for a page fault in each part of the code that it runs. */
static void preload_code(const struct maps *maps)
{
    for (size_t i = 0; i < maps->count; i++) {
        const struct mapping *mapping = &maps->items[i];
        size_t size = mapping->end - mapping->start;
        if (mapping->kind == MAPPING_FILE && size <= MAX_PRELOADED_BYTES)
            madvise((void *)mapping->start, size, MADV_POPULATE_READ);
    }
}

/* Does all that need not wait for a connection, and lists what is mapped then. */
static bool get_ready(struct range_list *mapped)
{
    struct maps *maps = shared_restore() ? maps_read() : NULL;
    if (!maps)
        return false;
    preload_code(maps);
    for (size_t i = 0; i < maps->count; i++)
        range_list_add(mapped, maps->items[i].start, maps->items[i].end);
    range_list_merge(mapped);
    maps_free(maps);
    /* A huge page would take longer to clear than the whole difference takes to read. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    if (state.ready_decoy)
        state.ready_decoy();
    return true;
}

/* Returns only in a restored copy, once the controller has seen that it is confined. */
static void await_restore(int channel)
{
    char name[16];
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, "hp-template");
    descriptors_close_all_but(&channel, 1);
    park(&(struct park_order){channel, FOR_EVER_MS, false, keep_the_stack, NULL});
    prctl(PR_SET_NAME, name);
}

/* The registers that a function saves are cleared, as the sealing fork has just handled keys. */
__attribute__((noreturn)) static void run_on(char *stack_top, void (*work)(int, int), int first,
                                             int second)
{
    __asm__ volatile("mov %%rdx, %%rsp\n\t"
                     ".irp r,rbx,rbp,r12,r13,r14,r15\n\t"
                     "xor %%\\r, %%\\r\n\t"
                     ".endr\n\t"
                     "call *%%rax"
                     :
                     : "D"(first), "S"(second), "d"(stack_top), "a"(work)
                     : "memory");
    __builtin_unreachable();
}

/* The copy is a child of the decoy's init, which reaps it. Returns true in the copy. */
static bool fork_beside(void)
{
    int pidfd;
    pid_t copy = process_fork(CLONE_PARENT | SIGCHLD, &pidfd);
    if (copy > 0)
        close(pidfd);
    return copy == 0;
}

/* Returns only in each copy that it makes, with that one's channel. */
static int spawn_copies(int spawner)
{
    for (int channel; channel_await(spawner, &channel) >= 0; close(channel)) {
        if (!fork_beside())
            continue;
        close(spawner);
        setsid();
        /* A fork has none of the code mapped. Only a copy that nobody waits for has time to spare.
         */
        struct maps *maps = wait_readable(channel, 0) ? NULL : maps_read();
        if (maps) {
            preload_code(maps);
            maps_free(maps);
        }
        return channel;
    }
    _exit(0);
}

/* Nothing here may allocate: the worker's changes will overwrite the allocator's state. */
__attribute__((noreturn)) static void run(int channel, int unused)
{
    await_restore(channel);
    static struct range room[MAPS_MAX];
    struct range_list mapped = {room, 0, MAPS_MAX};
    int spawner, given;
    if (channel_await(channel, &spawner) < 0 || !get_ready(&mapped))
        _exit(1);
    if (spawner >= 0 && fork_beside()) {
        close(channel);
        channel = spawn_copies(spawner);
    } else {
        close(spawner);
        channel_send_bytes(channel, "", 1, NULL, 0);
    }

    int order = channel_await(channel, &given);
    char *own_stack = order == SERVE_CONNECTION ? map_scratch(REPLAY_STACK_BYTES) : NULL;
    if (own_stack)
        run_on(own_stack + REPLAY_STACK_BYTES, resume_replaying, channel, given);
    struct handoff *handoff = order == APPLY_DIFFERENCE ? difference_apply(given, &mapped) : NULL;
    if (!handoff)
        _exit(1);
    close(given);
    handoff->channel = channel;
    __builtin_longjmp(handoff->landing, 1);
}

void template_start(Hp__Manifest *part)
{
    int theirs = generation_template_end(), ours = generation_server_end(), pidfd;
    struct stat socket;
    if (ours < 0 || fstat(theirs, &socket) != 0)
        return;
    /* It is an orphan once this fork ends, so the server never hears of it. */
    pid_t child = process_fork(0, &pidfd);
    if (child == 0)
        run_on(stack + sizeof stack, run, theirs, 0);
    if (child < 0 || !wait_readable(ours, PARKING_MS))
        return;
    const Hp__Request *request = channel_receive(ours, &hp__request__descriptor, NULL, 0);
    if (request && request->kind_case == HP__REQUEST__KIND_PARKED) {
        part->template_parked = request->parked;
        part->template_socket = socket.st_ino;
    }
}
