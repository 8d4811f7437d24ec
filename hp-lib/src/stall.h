/*
 * A worker that waits for a verdict serves nobody. So slow verdicts may take only a hundredth of
 * its time, and beyond that it reports attempts without waiting. It has a few timeouts of credit,
 * except while the controller still owes it a verdict.
 */
#pragma once

#include <stdbool.h>

#define STALL_SLOW_MS 10
#define STALL_REST_PER_WAIT 100
#define STALL_TIMEOUTS_OF_CREDIT 4

/* Takes over the channel on which no verdict came. */
void stall_note_timeout(int channel);

void stall_note_verdict(long long waited_ms);

bool stall_lasts(void);
