#include "zero.h"

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define VECTOR_BYTES sizeof(__m256i)
#define STRIDE 16
/* From here up, memset's string instruction is as quick. */
#define LARGEST_BYTES ((size_t)32 << 10)

__attribute__((target("avx"))) static inline void store_stride(volatile __m256i_u *at)
{
    /* Volatile, or the compiler would turn the loop back into memset. */
#pragma GCC unroll 16
    for (int i = 0; i < STRIDE; i++)
        at[i] = _mm256_setzero_si256();
}

/* The first and last stores overlap the aligned ones. */
__attribute__((target("avx"))) static void store_vectors(char *start, char *end)
{
    const size_t stride_bytes = STRIDE * VECTOR_BYTES;
    _mm256_storeu_si256((void *)start, _mm256_setzero_si256());
    _mm256_storeu_si256((void *)(end - VECTOR_BYTES), _mm256_setzero_si256());
    char *at = start + VECTOR_BYTES - (uintptr_t)start % VECTOR_BYTES;
    char *const last = end - (uintptr_t)end % VECTOR_BYTES - stride_bytes;
    for (; at < last; at += stride_bytes)
        store_stride((void *)at);
    store_stride((void *)last);
}

void *zero_many(void *start, size_t size)
{
    if (size > LARGEST_BYTES || !__builtin_cpu_supports("avx"))
        return memset(start, 0, size);
    store_vectors(start, (char *)start + size);
    return start;
}
