/* The connection that a thread is working for. */
#pragma once

#include <stdbool.h>

#include "heap.h"
#include "hp.h"

enum { MARK_BROWSER = 1, MARK_FORWARDED = 2, MARK_PROXY = 4 };
enum { MARK_FETCH = 8, MARK_LANGUAGE = 16, MARK_UPGRADE = 32 };

/* Whether they are surely a browser's, and not just such as one might leave. */
bool marks_show_browser(uint32_t marks);

struct scope {
    struct hp_session *session;
    uintptr_t stack_top; /* a decoy never returns above it */
};

extern THREAD_LOCAL struct scope scope;

/*
 * Zeroes the stack from `bottom` up to the caller's frame. Unwritten parts of later frames would
 * otherwise show what earlier calls left there. The caller must not be a leaf function, as those
 * keep data below the stack pointer.
 */
__attribute__((always_inline)) static inline void wipe_stack_from(uintptr_t bottom)
{
    bottom &= ~(uintptr_t)31;
    /* The string instruction below takes half as long again. */
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("lea -512(%%rsp), %%rcx\n\t"
                         "vpxor %%xmm0, %%xmm0, %%xmm0\n\t"
                         "jmp 2f\n"
                         "1:\n\t"
                         ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n\t"
                         "vmovdqa %%ymm0, 32*\\n(%0)\n\t"
                         ".endr\n\t"
                         "add $512, %0\n"
                         "2:\n\t"
                         "cmp %%rcx, %0\n\t"
                         "jbe 1b"
                         : "+r"(bottom)
                         :
                         : "rcx", "xmm0", "cc", "memory");
    __asm__ volatile("mov %%rsp, %%rcx\n\t"
                     "sub %%rdi, %%rcx\n\t"
                     "jbe 1f\n\t"
                     "shr $3, %%rcx\n\t"
                     "rep stosq\n"
                     "1:"
                     : "+D"(bottom)
                     : "a"(0)
                     : "rcx", "cc", "memory");
}

__attribute__((always_inline)) static inline uintptr_t stack_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mov %%rsp, %0" : "=r"(pointer));
    return pointer;
}
