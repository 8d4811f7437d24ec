/* Waiting to be dumped, with one descriptor and almost no memory. */
#pragma once

#include "range.h"

struct park_order {
    int channel;
    long long timeout_ms;
    /* Drops no page. */
    bool keep_pages;
    /* Lists what to keep, with the stack from `stack_bottom` up and room for one more range. */
    bool (*list)(struct range_list *keep, uintptr_t stack_bottom, void *context);
    void *context;
};

/* Sends Parked. Returns only in a restored copy, once the channel has something to read. */
void park(const struct park_order *order);
