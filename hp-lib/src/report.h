/*
 * Sends Asks, and never waits. Those for which a controller that is far behind has no room are
 * counted, and the count goes with the next one.
 */
#pragma once

#include "channel.h"

/* A channel holds some hundreds of Asks. This many in a row may be left full. */
#define REPORT_MAX_FULL_CHANNELS 64

/* A channel for one attempt, or -1. */
int report_connect(void);
bool report_send(int channel, Hp__Request *request);

/* For an Ask with an obstacle: on a channel of its own, so that it queues behind no flood. */
void report_alone(Hp__Request *request);

/* The same on a channel that stays open, which costs both sides much less. */
void report_in_bulk(Hp__Request *request);

/* For an Ask with a loan's socket and file, on another channel that stays open. */
bool report_loan(Hp__Request *request, const int descriptors[2]);
