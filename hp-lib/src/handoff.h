/* One hand-off. It lives on the stack, the one place that is the same on both sides. */
#pragma once

#include "plan.h"

#include <signal.h>

struct handoff {
    void *request;
    struct hp_plan plan;
    int channel;
    uint32_t park_ms;
    bool keep_pages;
    sigset_t signal_mask;
};

/* ask.c: tells the controller of the attempt. True if it admits it; `channel` is then open. */
bool handoff_ask(struct handoff *handoff, const char *patch);

/* park.c, in the child: waits to be dumped. Returns only in the restored copy. */
void handoff_park(struct handoff *handoff, int closed_signal);

/* resume.c, in the restored copy: makes it a decoy, or ends it. */
void handoff_resume(struct handoff *handoff);
