/*
 * After a timeout a worker waits for no verdict until the controller has caught up, or for a
 * second. So a stalled controller costs it one timeout a second, however many probes arrive.
 */
#pragma once

#include <stdbool.h>

#define STALL_MS 1000

/* Takes over the channel on which no verdict came. */
void stall_begin(int channel);

bool stall_lasts(void);
