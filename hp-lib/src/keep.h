/* The keep-list: which bytes of the forked child go into its decoy. */
#pragma once

#include "range.h"

/* A longer list would not fit in one message. */
#define KEEP_MAX_RANGES 8192

/*
 * Fills `keep`, sorted, with the roots and with the blocks of `owner` that they reach through
 * blocks of `owner` alone. Any aligned word that points into a block counts as a pointer.
 */
bool keep_list_build(struct range_list *keep, uint64_t owner, const struct range *roots,
                     size_t root_count);
