/* Where a baseline lies: its pages, and then its manifest. */
#pragma once

#include "range.h"

#define STORE_MAX_PAGES_BYTES ((size_t)256 << 20)
#define STORE_MAX_MANIFEST_BYTES ((size_t)32 << 20)
#define STORE_MAX_RANGES (STORE_MAX_PAGES_BYTES / PAGE_BYTES)

/*
 * It is shared memory and not a file, because other processes of the server's user could open a
 * descriptor through /proc.
 */
struct store {
    size_t pages_size, manifest_size;
    /* The manifest starts with this many bytes that name the keys, environment and mapped files. */
    size_t identity_size;
    size_t range_count;
    struct range ranges[STORE_MAX_RANGES];
    _Alignas(PAGE_BYTES) uint8_t bytes[STORE_MAX_PAGES_BYTES + STORE_MAX_MANIFEST_BYTES];
};
