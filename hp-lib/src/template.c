#include "template.h"

#include "difference.h"
#include "generation.h"
#include "handoff.h"
#include "maps.h"
#include "park.h"
#include "process.h"
#include "shared.h"
#include "state.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PARKING_MS 1000
#define FOR_EVER_MS (100LL * 365 * 24 * 60 * 60 * 1000)
/* Larger files are data, such as Unicode tables, of which a request reads little. */
#define MAX_PRELOADED_BYTES ((size_t)8 << 20)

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

/* Nothing here may allocate: the worker's changes will overwrite the allocator's state. */
__attribute__((noreturn)) static void run(int channel)
{
    await_restore(channel);
    static struct range room[MAPS_MAX];
    struct range_list mapped = {room, 0, MAPS_MAX};
    int file;
    if (!channel_await(channel, NULL) || !get_ready(&mapped))
        _exit(1);
    if (!channel_send_bytes(channel, "", 1, NULL, 0) || !channel_await(channel, &file))
        _exit(1);

    struct handoff *handoff = difference_apply(file, &mapped);
    if (!handoff)
        _exit(1);
    close(file);
    handoff->channel = channel;
    __builtin_longjmp(handoff->landing, 1);
}

/* The registers that a function saves are cleared, as the sealing fork has just handled keys. */
__attribute__((noreturn)) static void run_on_own_stack(int channel)
{
    __asm__ volatile("mov %%rsi, %%rsp\n\t"
                     ".irp r,rbx,rbp,r12,r13,r14,r15\n\t"
                     "xor %%\\r, %%\\r\n\t"
                     ".endr\n\t"
                     "call *%%rax"
                     :
                     : "D"(channel), "S"(stack + sizeof stack), "a"(run)
                     : "memory");
    __builtin_unreachable();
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
        run_on_own_stack(theirs);
    if (child < 0 || !wait_readable(ours, PARKING_MS))
        return;
    const Hp__Request *request = channel_receive(ours, &hp__request__descriptor, NULL, 0);
    if (request && request->kind_case == HP__REQUEST__KIND_PARKED) {
        part->template_parked = request->parked;
        part->template_socket = socket.st_ino;
    }
}
