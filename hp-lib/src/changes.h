/* A worker's changes: where its memory at the seal differs from its generation's baseline. */
#pragma once

#include "store.h"

#define CHANGES_MAX_RANGES 65536
#define CHANGES_MAX_BYTES ((size_t)16 << 20)

struct changes {
    const struct range *ranges;
    size_t count;
    /* The ranges' content, end to end. */
    const uint8_t *bytes;
    size_t size;
};

/*
 * Compares two baselines within `readable`. Each range reaches from one zero word to the next, so
 * that a secret lies wholly inside it or wholly outside, and can be recognised. Any piece of a key
 * in it is zeroed. Fails if the workers have different keys, environments or mapped files, or
 * differ outside `writable` or by more than the limits. Only for a fork, as it leaves mappings
 * behind.
 */
bool changes_find(struct changes *changes, const struct store *own, const struct store *base,
                  const struct range_list *readable, const struct range_list *writable);
