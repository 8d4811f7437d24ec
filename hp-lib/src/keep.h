/* The keep-list: which bytes of the forked child go into its decoy. */
#pragma once

#include "range.h"

/* A longer list would not fit in one message. */
#define KEEP_MAX_RANGES 8192

/*
 * Fills `keep`, sorted, with the roots and with those of the `owned` blocks that they reach. Any
 * aligned word counts as a pointer, so a client can have them all: this only saves space.
 */
bool keep_list_build(struct range_list *keep, const struct range_list *owned,
                     const struct range *roots, size_t root_count);
