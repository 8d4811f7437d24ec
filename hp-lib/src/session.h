/* The connection that a thread is working for. */
#pragma once

#include "heap.h"
#include "hp.h"

enum { MARK_BROWSER = 1, MARK_FORWARDED = 2, MARK_PROXY = 4 };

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
    bottom &= ~(uintptr_t)7;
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
