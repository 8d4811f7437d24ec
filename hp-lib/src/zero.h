/* Zeroing, which production does for each new block. */
#pragma once

#include <stddef.h>
#include <string.h>

/* One stride of vectors fits, however the block is aligned. */
#define ZERO_MANY_BYTES 544

/* For that many bytes or more. At the sizes of servers' pools, memset takes up to twice as long. */
void *zero_many(void *start, size_t size);

/* Returns `start`. */
static inline void *zero_bytes(void *start, size_t size)
{
    return size < ZERO_MANY_BYTES ? memset(start, 0, size) : zero_many(start, size);
}
