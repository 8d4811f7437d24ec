/* Zeroing, which production does for each new block. */
#pragma once

#include <stddef.h>
#include <string.h>

/* For 512 bytes or more. At the sizes of servers' pools, memset takes up to twice as long. */
void *zero_many(void *start, size_t size);

/* Returns `start`. */
static inline void *zero_bytes(void *start, size_t size)
{
    return size < 512 ? memset(start, 0, size) : zero_many(start, size);
}
