/* The keep-list: which bytes of the forked child go into its decoy. */
#pragma once

#include "range.h"

/* A longer list would not fit in one message. */
#define KEEP_MAX_RANGES 8192

/*
 * Lists those of the sorted `blocks` that the roots lead to, with room for the roots and one more.
 * Any aligned word counts as a pointer, so a client can have them all: this only saves space.
 */
bool keep_reached(struct range_list *reached, const struct range_list *blocks,
                  const struct range *roots, size_t root_count);

/* Fills `keep`, sorted, with the roots and with those of the `owned` blocks that they reach. */
bool keep_list_build(struct range_list *keep, const struct range_list *owned,
                     const struct range *roots, size_t root_count);
