#include "heap.h"

#include "arena.h"
#include "glibc.h"
#include "owners.h"
#include "spares.h"
#include "watch.h"
#include "zero.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* From here up glibc may hand out fresh pages, which its calloc knows not to touch. */
#define LARGE_BYTES ((size_t)128 << 10)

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

__attribute__((noinline)) static void *allocate_fresh(uint64_t owner, uint64_t claim,
                                                      size_t alignment, size_t size)
{
    void *block;
    if (heap_phase == HEAP_FORKED) {
        block = arena_allocate(alignment, size);
        if (!block)
            errno = ENOMEM;
        return block;
    }

    const bool is_large = size >= LARGE_BYTES && !alignment;
    if (is_large)
        block = glibc_calloc(1, size);
    else
        block = alignment ? glibc_memalign(alignment, size) : glibc_malloc(size);
    if (!block)
        return NULL;
    size = glibc_block_size(block);
    if (!is_large)
        zero_bytes(block, size);
    bool noted = heap_phase == HEAP_STARTUP
                     ? owners_set(block, OWNER_STARTUP, 0)
                     : owners_set(block, owner, claim | (size <= SPARE_MAX_BYTES ? size : 0));
    if (!noted) {
        glibc_free(block);
        errno = ENOMEM;
        return NULL;
    }
    watch_made(block);
    return block;
}

/* What glibc's malloc rounds a size up to. */
static size_t usable_size(size_t size)
{
    return size < 24 ? 24 : ((size + 7) & ~(size_t)15) + 8;
}

__attribute__((always_inline)) static inline void *allocate_for(uint64_t owner, uint64_t claim,
                                                                size_t alignment, size_t size)
{
    const size_t usable = usable_size(size);
    void *block = NULL;
    if (heap_phase == HEAP_SERVING && !alignment && size <= SPARE_MAX_BYTES)
        block = spare_take(usable);
    if (!block)
        return allocate_fresh(owner, claim, alignment, size);
    owners_write(owners_leaf((uintptr_t)block), block, owner, claim | usable);
    block = zero_bytes(block, usable);
    watch_made(block);
    return block;
}

void *heap_allocate(size_t alignment, size_t size)
{
    return allocate_for(heap_session ? heap_session : OWNER_NOBODY, 0, alignment, size);
}

static uint64_t heir_of(uint64_t slot)
{
    uint64_t owner = slot >> SLOT_OWNER_SHIFT;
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
    uint64_t slot = owners_slot(block);
    void *moved = allocate_for(heir_of(slot), slot & SLOT_CLAIMED, 0,
                               size > old_size && size < roomy ? roomy : size);
    if (moved) {
        memcpy(moved, block, size < old_size ? size : old_size);
        /* A buffer that grows while a connection is dismantled has not been shown to be its own. */
        if (!heap_instead_of_free)
            heap_free(block);
    }
    return moved;
}

__attribute__((noinline)) static void give_back(void *block)
{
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
        owners_set(block, OWNER_RETIRED, 0);
        return;
    }
    /* A block that is not live goes to glibc untouched, so that its own checks see the fault. */
    if (owner != OWNER_NONE) {
        if (heap_phase != HEAP_SERVING)
            explicit_bzero(block, glibc_block_size(block));
        owners_set(block, OWNER_NONE, 0);
    }
    if (heap_phase != HEAP_FORKED)
        glibc_free(block);
}

/* If an overrun has changed the size in its header, glibc's own checks must see that. */
static bool has_size(const void *block, size_t size)
{
    enum { PREVIOUS_IN_USE = 1, OTHER_ARENA = 4 };
    size_t header = *(const size_t *)((uintptr_t)block - HEAP_HEADER_BYTES);
    return (header & ~(size_t)(PREVIOUS_IN_USE | OTHER_ARENA)) == size + HEAP_HEADER_BYTES;
}

static inline void keep_as_spare(void *block, size_t size, uint64_t *slot)
{
    if (!spare_keep(block, size)) {
        give_back(block);
        return;
    }
    watch_freed(block);
    *slot = (uint64_t)OWNER_RETIRED << SLOT_OWNER_SHIFT;
}

__attribute__((noinline)) static void make_room_and_keep(void *block, size_t size, uint64_t *slot)
{
    if (spares_make_room(size))
        keep_as_spare(block, size, slot);
    else
        give_back(block);
}

/* Each way out is a jump, so that the usual one saves no registers. */
void heap_free(void *block)
{
    struct owner_leaf *leaf = heap_phase == HEAP_SERVING ? owners_leaf((uintptr_t)block) : NULL;
    if (!leaf) {
        give_back(block);
        return;
    }
    uint64_t *slot = &leaf->slots[owners_index((uintptr_t)block)];
    const size_t size = *slot & SLOT_SIZE;
    const bool starts_there = !((*slot ^ (uintptr_t)block >> 4) & SLOT_ADDRESS_BIT_4);
    if (!size || !starts_there || !has_size(block, size))
        give_back(block);
    else if (spares_have_room(size))
        keep_as_spare(block, size, slot);
    else
        make_room_and_keep(block, size, slot);
}

void heap_inherit(void *block, const void *from)
{
    const uint64_t slot = owners_slot(block), inherited = owners_slot(from);
    /* Only a live block that is not part of the baseline can change hands. */
    if (heap_phase == HEAP_SERVING && slot >> SLOT_OWNER_SHIFT == heir_of(slot))
        owners_write(owners_leaf((uintptr_t)block), block, heir_of(inherited),
                     (slot & SLOT_SIZE) | (inherited & SLOT_CLAIMED));
}

void heap_claim(const void *block)
{
    if (heap_phase == HEAP_SERVING && heap_session && owners_get(block) == heap_session)
        owners_leaf((uintptr_t)block)->slots[owners_index((uintptr_t)block)] |= SLOT_CLAIMED;
}
