#include "arena.h"

#include "range.h"

#include <sched.h>
#include <string.h>

#define GROWN_BYTES ((size_t)1 << 30)
#define SMALLEST_CLASS 5
#define LARGEST_CLASS 30

/* Lies just before each block. A chunk of class n has 2^n bytes. */
struct header {
    char *chunk;
    size_t size_class;
};

static _Alignas(16) char initial[4 << 20];
static char *grown;

static bool locked; /* guards the three below */
static char *unused = initial, *unused_end = initial + sizeof initial;
static char *free_chunks[LARGEST_CLASS + 1];

static void lock(void)
{
    while (__atomic_test_and_set(&locked, __ATOMIC_ACQUIRE))
        sched_yield();
}

static void unlock(void)
{
    __atomic_clear(&locked, __ATOMIC_RELEASE);
}

static char *take_chunk(size_t size_class)
{
    size_t bytes = (size_t)1 << size_class;
    lock();
    char *chunk = free_chunks[size_class];
    if (chunk) {
        free_chunks[size_class] = *(char **)chunk;
        *(char **)chunk = NULL;
    } else if ((size_t)(unused_end - unused) >= bytes) {
        chunk = unused;
        unused += bytes;
    }
    unlock();
    return chunk;
}

void *arena_allocate(size_t alignment, size_t size)
{
    if (alignment < sizeof(struct header))
        alignment = sizeof(struct header);
    if (size > GROWN_BYTES / 2 || alignment > GROWN_BYTES / 2)
        return NULL;
    size_t size_class = SMALLEST_CLASS;
    while ((size_t)1 << size_class < size + alignment)
        size_class++;

    char *chunk = take_chunk(size_class);
    if (!chunk)
        return NULL;
    struct header *block = (struct header *)(chunk + alignment - (uintptr_t)chunk % alignment);
    block[-1] = (struct header){chunk, size_class};
    return block;
}

void arena_free(void *block)
{
    struct header header = ((struct header *)block)[-1];
    memset(header.chunk, 0, (size_t)1 << header.size_class);
    lock();
    *(char **)header.chunk = free_chunks[header.size_class];
    free_chunks[header.size_class] = header.chunk;
    unlock();
}

bool arena_holds(const void *block)
{
    uintptr_t address = (uintptr_t)block;
    return address - (uintptr_t)initial < sizeof initial ||
           (grown && address - (uintptr_t)grown < GROWN_BYTES);
}

size_t arena_block_size(const void *block)
{
    struct header header = ((const struct header *)block)[-1];
    return (size_t)(header.chunk + ((size_t)1 << header.size_class) - (const char *)block);
}

bool arena_grow(void)
{
    grown = map_scratch(GROWN_BYTES);
    if (!grown)
        return false;
    unused = grown;
    unused_end = grown + GROWN_BYTES;
    return true;
}
