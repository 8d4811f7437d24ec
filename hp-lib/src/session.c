#include "session.h"

#include "owners.h"
#include "state.h"
#include "watch.h"

#include <unistd.h>

THREAD_LOCAL struct scope scope;

void hp_session_init(struct hp_session *session)
{
    static uint64_t next_owner = OWNER_FIRST_SESSION;
    *session = (struct hp_session){__atomic_fetch_add(&next_owner, 1, __ATOMIC_RELAXED), 0};
}

static uint64_t switch_to(uint64_t owner)
{
    uint64_t previous = heap_session;
    watch_switch(previous, owner);
    heap_session = owner;
    return previous;
}

uint64_t hp_enter(const struct hp_session *session)
{
    return switch_to(session ? session->owner : 0);
}

void hp_leave(uint64_t previous)
{
    switch_to(previous);
}

void hp_inherit(void *block, const void *from)
{
    heap_inherit(block, from);
}

#define LOW_VECTOR_REGISTERS                                                                       \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",       \
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

/*
 * A signal or the lazy binder would spill them, and another client's bytes, onto the stack.
 * The compiler is kept from using the upper sixteen, and so needs no word of them.
 */
__attribute__((noinline)) static void wipe_vector_registers(void)
{
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall" ::: LOW_VECTOR_REGISTERS);
    else
        __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n\t"
                         "pxor %%xmm\\n, %%xmm\\n\n\t"
                         ".endr" ::
                             : LOW_VECTOR_REGISTERS);
    if (__builtin_cpu_supports("avx512vl"))
        __asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n\t"
                         "vpxord %xmm\\n, %xmm\\n, %xmm\\n\n\t"
                         ".endr");
}

void hp_scrub(void)
{
    if (!scope.session)
        return;
    wipe_vector_registers();
    wipe_stack_from(scope.stack_top - state.adapter->stack_depth);
}

void hp_run(struct hp_session *session, void (*work)(void *), void *argument)
{
    /* A worker that could not seal does the same work, so that Callgrind can count it. */
    if (state.decoy || !state.adapter) {
        work(argument);
        return;
    }
    struct scope outer = scope;
    uint64_t outer_owner = hp_enter(session);
    scope = (struct scope){session, stack_pointer()};
    if (session) {
        watch_check(session);
        wipe_vector_registers();
        wipe_stack_from(scope.stack_top - state.adapter->stack_depth);
    }

    work(argument);

    /* In a decoy this frame and those above it are zero: they served other clients. */
    if (state.decoy) {
        state.adapter->serve();
        _exit(0);
    }
    scope = outer;
    hp_leave(outer_owner);
    /* The outer session's next frames will lie where this one's just were. */
    hp_scrub();
}
