/*
 * The allocator of the sealing fork and of decoys. glibc's cannot serve there: its free lists
 * date from the seal, and the connection's blocks now lie in what they call free space.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed memory, or null. */
void *arena_allocate(size_t alignment, size_t size);
void arena_free(void *block);
bool arena_holds(const void *block);
size_t arena_block_size(const void *block);

/* Adds 1 GiB of address space. Until then the arena is a static 4 MiB, part of the baseline. */
bool arena_grow(void);
