#include "zero.h"

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define VECTOR_BYTES sizeof(__m256i)
#define STRIDE 16
/* From here up, memset's string instruction is as quick. */
#define LARGEST_BYTES ((size_t)32 << 10)

__attribute__((target("avx"))) static void store_vectors(char *start, char *end)
{
    const __m256i zeros = _mm256_setzero_si256();
    _mm256_storeu_si256((void *)start, zeros);
    _mm256_storeu_si256((void *)(end - VECTOR_BYTES), zeros);
    /* Volatile, or the compiler would turn the loops back into memset. */
    volatile __m256i *at = (void *)((uintptr_t)start / VECTOR_BYTES * VECTOR_BYTES + VECTOR_BYTES);
    volatile __m256i *const last = (void *)((uintptr_t)end / VECTOR_BYTES * VECTOR_BYTES);
    for (; at <= last - STRIDE; at += STRIDE) {
#pragma GCC unroll 16
        for (int i = 0; i < STRIDE; i++)
            at[i] = zeros;
    }
    while (at < last)
        *at++ = zeros;
}

void *zero_many(void *start, size_t size)
{
    if (size > LARGEST_BYTES || !__builtin_cpu_supports("avx"))
        return memset(start, 0, size);
    store_vectors(start, (char *)start + size);
    return start;
}
