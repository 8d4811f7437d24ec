/* glibc's allocator, with an owner for every block and no stale bytes in a new one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum heap_phase {
    HEAP_STARTUP, /* freed blocks are erased, so that the baseline holds only live ones */
    HEAP_SERVING, /* start-up blocks are never reused, so that no session overlaps the baseline */
    HEAP_FORKED,  /* new blocks come from the arena, and glibc's are never given back */
};

extern __attribute__((visibility("hidden"))) enum heap_phase heap_phase;

/* The session that this thread allocates for, or 0. */
extern THREAD_LOCAL uint64_t heap_session;

/* An `alignment` of 0 means malloc's. The block is zeroed. */
void *heap_allocate(size_t alignment, size_t size);
void *heap_resize(void *block, size_t size);
/* It takes no null. */
void heap_free(void *block);
void heap_inherit(void *block, const void *from);
void heap_claim(const void *block);

/* Set only in the fork that dismantles a connection. */
extern void (*heap_instead_of_free)(const void *block);

/* The usable size. It is read from the word before the block, which is therefore kept with it. */
size_t heap_block_size(const void *block);
#define HEAP_HEADER_BYTES sizeof(size_t)
