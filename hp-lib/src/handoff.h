/* One hand-off. It lives on the stack, the one place that is the same on both sides. */
#pragma once

#include "plan.h"

#include <signal.h>

struct handoff {
    void *request;
    struct hp_plan plan;
    int channel;
    uint32_t park_ms;
    bool keep_pages, prepared;
    sigset_t signal_mask;
    /* Where a template goes on, once it has applied the difference. */
    void *landing[5];
};

/* ask.c: tells the controller of the attempt. True if it admits it; `channel` is then open. */
bool handoff_ask(struct handoff *handoff, const char *patch);

/* The two methods, in the child. Each returns only in a decoy. See capture.c and checkpoint.c. */
void handoff_capture(struct handoff *handoff, int closed_signal);
void handoff_checkpoint(struct handoff *handoff, int closed_signal);

/* resume.c, in a decoy: takes up the connection, or ends the process. */
void handoff_resume(struct handoff *handoff);

/* resume.c, in a copy of a template: serves lent requests on the connection, and ends the process.
 */
__attribute__((noreturn)) void resume_replaying(int channel, int connection);
