/*
 * Freed blocks that a thread keeps for its next requests of the same size. Servers make and free
 * the same few pools and buffers for each request, and glibc's own cache takes only small ones.
 * A spare holds stale bytes. It is zeroed when it is taken, like any new block.
 */
#pragma once

#include "heap.h"

#include <stdbool.h>

#define SPARE_MAX_BYTES ((size_t)32 << 10)
#define SPARE_BIN_BITS 7

struct spares {
    /* How many more bytes it may keep. */
    size_t room;
    struct spare_bin {
        size_t size, count;
        void *blocks[30];
    } bins[1 << SPARE_BIN_BITS];
};

extern THREAD_LOCAL struct spares *spares;

static inline struct spare_bin *spare_bin_of(size_t size)
{
    return &spares->bins[(uint32_t)size * 0x09e3779bU >> (32 - SPARE_BIN_BITS)];
}

/* Sizes are usable ones, as heap_block_size gives. Null if there is none of that size. */
static inline void *spare_take(size_t size)
{
    struct spare_bin *bin = spare_bin_of(size);
    if (bin->size != size || bin->count == 0)
        return NULL;
    spares->room += size;
    return bin->blocks[--bin->count];
}

static inline bool spares_have_room(size_t size)
{
    return spare_bin_of(size)->size == size && spares->room >= size;
}

/* Returns whether they then have room. */
bool spares_make_room(size_t size);

/* Only while they have room. Returns false if there are enough of that size. */
static inline bool spare_keep(void *block, size_t size)
{
    struct spare_bin *bin = spare_bin_of(size);
    if (bin->count == sizeof bin->blocks / sizeof *bin->blocks)
        return false;
    bin->blocks[bin->count++] = block;
    spares->room -= size;
    return true;
}
