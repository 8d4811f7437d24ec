/* The functions that glibc lets a program replace, each on top of heap.c. */
#include "heap.h"
#include "range.h"

#include <errno.h>

#pragma GCC visibility push(default)

static bool is_power_of_two(size_t value)
{
    return value && !(value & (value - 1));
}

void *malloc(size_t size)
{
    return heap_allocate(0, size);
}

void *calloc(size_t count, size_t size)
{
    size_t total;
    return heap_allocate(0, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

void *realloc(void *block, size_t size)
{
    return heap_resize(block, size);
}

void free(void *block)
{
    /* OpenSSL frees some seventy null pointers for each request. */
    if (block)
        heap_free(block);
}

void *memalign(size_t alignment, size_t size)
{
    return heap_allocate(alignment > 16 ? alignment : 0, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (!is_power_of_two(alignment) || alignment < sizeof(void *))
        return EINVAL;
    void *fresh = memalign(alignment, size);
    if (!fresh)
        return ENOMEM;
    *block = fresh;
    return 0;
}

void *valloc(size_t size)
{
    return memalign(PAGE_BYTES, size);
}

void *pvalloc(size_t size)
{
    return memalign(PAGE_BYTES, size > SIZE_MAX - PAGE_BYTES ? SIZE_MAX : page_ceil(size));
}

size_t malloc_usable_size(void *block)
{
    return block ? heap_block_size(block) : 0;
}

#pragma GCC visibility pop
