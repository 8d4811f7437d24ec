/*
 * Which blocks a connection owns. That it made a block is not enough: the first client to log
 * makes the buffer that all will share. So the adapter must also claim it, either by name or by
 * showing that closing the connection frees it.
 */
#pragma once

#include "hp.h"
#include "maps.h"

#define OWNED_MAX_BLOCKS ((size_t)1 << 20)

/* Lists them, ascending. Only for a fork, as it leaves mappings behind. */
bool owned_list(struct range_list *owned, struct hp_session *session);

/* Lists the blocks that the session has made within the sorted ranges of `mapped`, ascending. */
bool made_list(struct range_list *made, const struct hp_session *session,
               const struct range_list *mapped);

/*
 * Says for each of `blocks`, which are among those `made`, whether the session owns it. It
 * dismantles the connection in this very process, which can then only send a difference and end.
 */
const bool *owned_among(const struct range_list *made, const struct range_list *blocks,
                        struct hp_session *session, const struct maps *maps);
