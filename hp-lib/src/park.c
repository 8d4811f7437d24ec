/*
 * This runs in a fork. It has one thread, and locks that other threads held stay locked, so it
 * calls nothing that allocates or locks.
 */
#include "park.h"

#include "baseline.h"
#include "keep.h"
#include "session.h"
#include "state.h"

#include <asm/prctl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Only the redactor writes this, and only into an image. See DecoyWord in redaction/. */
#define DECOY_WORD 0x796f6365642d7068ULL
#define MAX_MESSAGE_BYTES (192 << 10)

/* Room for the frames of `wait_for_restore`, which lie below the keep-list's own. */
#define PARKED_FRAME_BYTES 512

struct parking {
    volatile uint64_t word;
    struct pollfd channel;
    struct timespec timeout;
    struct msghdr message;
    struct iovec body;
    struct range_list unwanted;
    uintptr_t thread_pointer;
};

__attribute__((always_inline)) static inline long bare_syscall(long number, uintptr_t first,
                                                               uintptr_t second, uintptr_t third)
{
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

/*
 * From the first madvise until the restore, no memory exists but the kept ranges: no libc, no
 * stack canary. The dump can land anywhere in the asm block, which therefore gives up the
 * registers that the redactor clears.
 */
__attribute__((noinline, no_stack_protector, no_sanitize("address", "undefined"))) static void
wait_for_restore(struct parking *parking)
{
    for (size_t i = 0; i < parking->unwanted.count; i++) {
        struct range range = parking->unwanted.items[i];
        bare_syscall(SYS_madvise, range.start, range.end - range.start, MADV_DONTNEED);
    }

    long result = SYS_sendmsg;
    uintptr_t first = (uintptr_t)parking->channel.fd, second = (uintptr_t)&parking->message;
    uintptr_t third = MSG_DONTWAIT | MSG_NOSIGNAL;
    __asm__ volatile("xor %%r10d, %%r10d\n\t"
                     "xor %%r8d, %%r8d\n\t"
                     "syscall\n\t"
                     "test %%rax, %%rax\n\t"
                     "js 1f\n\t"
                     "lea %c[channel](%%rbx), %%rdi\n\t"
                     "mov $1, %%esi\n\t"
                     "lea %c[timeout](%%rbx), %%rdx\n\t"
                     "mov %[ppoll], %%eax\n\t"
                     "syscall\n"
                     "1:"
                     : "+a"(result), "+D"(first), "+S"(second), "+d"(third)
                     : "b"(parking), [channel] "i"(offsetof(struct parking, channel)),
                       [timeout] "i"(offsetof(struct parking, timeout)), [ppoll] "i"(SYS_ppoll)
                     : "rcx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "cc", "memory");
    if (result != 1 || parking->word != DECOY_WORD)
        bare_syscall(SYS_exit_group, 0, 0, 0);

    /* The forking thread's own storage was not kept: become the thread that sealed. */
    bare_syscall(SYS_arch_prctl, ARCH_SET_FS, parking->thread_pointer, 0);
}

/* Adds the pages of a mapping that hold nothing to keep. */
static bool add_unwanted(struct range_list *unwanted, const struct mapping *mapping,
                         const struct range_list *keep)
{
    uintptr_t from = mapping->start;
    for (size_t i = range_list_search(keep, from);
         i < keep->count && keep->items[i].start < mapping->end; i++) {
        uintptr_t kept = page_floor(keep->items[i].start);
        if (from < kept && !range_list_add(unwanted, from, kept))
            return false;
        from = page_ceil(keep->items[i].end);
    }
    return from >= mapping->end || range_list_add(unwanted, from, mapping->end);
}

/*
 * Unmaps what other clients share or are being sent, and lists the pages that the redactor would
 * discard anyway: CRIU is quicker without them, and the raw dump holds less.
 */
static bool shed_mappings(struct parking *parking, const struct range_list *keep, bool keep_pages)
{
    struct maps *maps = maps_read();
    /* Mapped after the listing, so that they are not themselves dropped. */
    parking->body.iov_base = map_scratch(MAX_MESSAGE_BYTES);
    if (!maps || !parking->body.iov_base ||
        !range_list_init(&parking->unwanted, MAPS_MAX + KEEP_MAX_RANGES))
        return false;

    for (size_t i = 0; i < maps->count; i++) {
        const struct mapping *mapping = &maps->items[i];
        bool is_file = mapping->kind == MAPPING_FILE;
        bool is_code = is_file && mapping->protection & PROT_EXEC;
        if (mapping->kind == MAPPING_SHARED || (is_file && !baseline_has_file(mapping)))
            munmap((void *)mapping->start, mapping->end - mapping->start);
        else if (!keep_pages && !is_code && mapping->kind != MAPPING_KERNEL &&
                 mapping->protection != PROT_NONE &&
                 !add_unwanted(&parking->unwanted, mapping, keep))
            return false;
    }
    maps_free(maps);
    range_list_merge(&parking->unwanted);
    return true;
}

__attribute__((noinline)) static bool
prepare(struct parking *parking, const struct park_order *order, uintptr_t stack_bottom)
{
    struct range_list keep;
    if (!order->list(&keep, stack_bottom, order->context))
        return false;

    /* Added after the search, which has just left its own traces there. */
    range_list_add(&keep, stack_bottom - PARKED_FRAME_BYTES, stack_bottom);
    range_list_merge(&keep);
    if (!shed_mappings(parking, &keep, order->keep_pages))
        return false;

    Hp__Parked parked = HP__PARKED__INIT;
    parked.keep = (uint64_t *)keep.items;
    parked.n_keep = 2 * keep.count;
    parked.word_address = (uintptr_t)&parking->word;
    Hp__Request request = HP__REQUEST__INIT;
    request.kind_case = HP__REQUEST__KIND_PARKED;
    request.parked = &parked;
    parking->body.iov_len = hp__request__pack(&request, parking->body.iov_base);
    parking->message = (struct msghdr){.msg_iov = &parking->body, .msg_iovlen = 1};
    return true;
}

__attribute__((noinline)) void park(const struct park_order *order)
{
    struct parking parking = {
        .channel = {.fd = order->channel, .events = POLLIN},
        .timeout = {order->timeout_ms / 1000, order->timeout_ms % 1000 * 1000000},
        .thread_pointer = state.thread_pointer,
    };
    /* CRIU dumps only a session leader, and needs its working directory in the decoy. */
    if (setsid() < 0 || chdir("/") != 0 || !prepare(&parking, order, stack_pointer()))
        _exit(0);
    wipe_stack_from(stack_pointer() - PARKED_FRAME_BYTES);
    wait_for_restore(&parking);
}
