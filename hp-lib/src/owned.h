/*
 * Which blocks a connection owns. That it made a block is not enough: the first client to log
 * makes the buffer that all will share. So the adapter must also claim it, either by name or by
 * showing that closing the connection frees it.
 */
#pragma once

#include "hp.h"
#include "range.h"

#define OWNED_MAX_BLOCKS ((size_t)1 << 20)

/* Lists them, ascending. Only for a fork, as it leaves mappings behind. */
bool owned_list(struct range_list *owned, struct hp_session *session);
