#include "heap.h"

#include "arena.h"
#include "owners.h"
#include "watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* From here up glibc may hand out fresh pages, which its calloc knows not to touch. */
#define LARGE_BYTES ((size_t)128 << 10)

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void glibc_free(void *block) __asm__("__libc_free");

enum heap_phase heap_phase;
THREAD_LOCAL uint64_t heap_session;
void (*heap_instead_of_free)(const void *block);

/* Not malloc_usable_size: that also reads the next chunk, which a decoy does not have. */
static size_t glibc_block_size(const void *block)
{
    enum { FLAG_BITS = 7, IS_MMAPPED = 2 };
    size_t header = *(const size_t *)((uintptr_t)block - HEAP_HEADER_BYTES);
    size_t chunk = header & ~(size_t)FLAG_BITS;
    size_t overhead = header & IS_MMAPPED ? 2 * HEAP_HEADER_BYTES : HEAP_HEADER_BYTES;
    return chunk > overhead ? chunk - overhead : 0;
}

size_t heap_block_size(const void *block)
{
    if (heap_phase == HEAP_FORKED && arena_holds(block))
        return arena_block_size(block);
    return glibc_block_size(block);
}

static void *allocate_for(uint64_t owner, bool claimed, size_t alignment, size_t size)
{
    void *block;
    if (heap_phase == HEAP_FORKED) {
        block = arena_allocate(alignment, size);
        if (!block)
            errno = ENOMEM;
        return block;
    }

    if (size >= LARGE_BYTES && !alignment) {
        block = glibc_calloc(1, size);
    } else {
        block = alignment ? glibc_memalign(alignment, size) : glibc_malloc(size);
        if (block)
            memset(block, 0, glibc_block_size(block));
    }
    if (block && !owners_set(block, heap_phase == HEAP_STARTUP ? OWNER_STARTUP : owner, claimed)) {
        glibc_free(block);
        errno = ENOMEM;
        return NULL;
    }
    watch_made(block);
    return block;
}

void *heap_allocate(size_t alignment, size_t size)
{
    return allocate_for(heap_session ? heap_session : OWNER_NOBODY, false, alignment, size);
}

static uint64_t heir_of(const void *block)
{
    uint64_t owner = owners_get(block);
    return owner >= OWNER_FIRST_SESSION ? owner : OWNER_NOBODY;
}

void *heap_resize(void *block, size_t size)
{
    if (!block)
        return heap_allocate(0, size);
    if (size == 0) {
        heap_free(block);
        return NULL;
    }
    size_t old_size = heap_block_size(block);
    if (size <= old_size && size >= old_size / 2)
        return block;

    /* Room to spare keeps a block that grows in small steps from being copied at each one. */
    size_t roomy = old_size + old_size / 4;
    void *moved = allocate_for(heir_of(block), owners_claimed(block), 0,
                               size > old_size && size < roomy ? roomy : size);
    if (moved) {
        memcpy(moved, block, size < old_size ? size : old_size);
        /* A buffer that grows while a connection is dismantled has not been shown to be its own. */
        if (!heap_instead_of_free)
            heap_free(block);
    }
    return moved;
}

void heap_free(void *block)
{
    if (!block)
        return;
    if (heap_instead_of_free) {
        heap_instead_of_free(block);
        return;
    }
    if (heap_phase == HEAP_FORKED && arena_holds(block)) {
        arena_free(block);
        return;
    }

    watch_freed(block);
    uint64_t owner = owners_get(block);
    if (owner == OWNER_RETIRED)
        abort();
    if (owner == OWNER_STARTUP && heap_phase == HEAP_SERVING) {
        owners_set(block, OWNER_RETIRED, false);
        return;
    }
    /* A block that is not live goes to glibc untouched, so that its own checks see the fault. */
    if (owner != OWNER_NONE) {
        if (heap_phase != HEAP_SERVING)
            explicit_bzero(block, glibc_block_size(block));
        owners_set(block, OWNER_NONE, false);
    }
    if (heap_phase != HEAP_FORKED)
        glibc_free(block);
}

void heap_inherit(void *block, const void *from)
{
    /* Only a live block that is not part of the baseline can change hands. */
    if (heap_phase == HEAP_SERVING && owners_get(block) == heir_of(block))
        owners_set(block, heir_of(from), owners_claimed(from));
}

void heap_claim(const void *block)
{
    if (heap_phase == HEAP_SERVING && heap_session && owners_get(block) == heap_session)
        owners_set(block, heap_session, true);
}
