/* The child's side of the checkpoint method: it parks with the connection's memory, for CRIU. */
#include "difference.h"
#include "handoff.h"
#include "keep.h"
#include "owned.h"
#include "owners.h"
#include "park.h"
#include "session.h"
#include "shared.h"
#include "state.h"

#include <sys/prctl.h>
#include <unistd.h>

#define MAX_PARK_MS (10 * 60 * 1000)

static bool list_connection(struct range_list *keep, uintptr_t stack_bottom, void *plan_to_keep)
{
    struct hp_plan *plan = plan_to_keep;
    struct range_list owned;
    plan->ranges[plan->range_count] = (struct range){stack_bottom, scope.stack_top};
    if (!owned_list(&owned, scope.session) ||
        !keep_list_build(keep, &owned, plan->ranges, plan->range_count + 1))
        return false;
    owners_discard();
    return true;
}

static bool send_changes(int channel)
{
    int was_dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) == 1, file = difference_create();
    bool sent = file >= 0 && difference_send(channel, file, &(struct capture){0});
    close(file);
    return sent && prctl(PR_SET_DUMPABLE, was_dumpable, 0, 0, 0) == 0;
}

void handoff_checkpoint(struct handoff *handoff, int closed_signal)
{
    descriptors_close_all_but((int[]){handoff->channel, closed_signal}, 2);
    close(closed_signal);
    if (state.changes.count > 0 && !send_changes(handoff->channel))
        _exit(0);
    long long timeout_ms = handoff->park_ms < MAX_PARK_MS ? handoff->park_ms : MAX_PARK_MS;
    park(&(struct park_order){handoff->channel, timeout_ms, handoff->keep_pages, list_connection,
                              &handoff->plan});
    /* Shared mappings come first, before anything else can take their addresses. */
    if (!shared_restore())
        _exit(1);
}
