/*
 * Each question stops a worker until the controller answers, so a flood of probes would slow every
 * client. A source that keeps being refused is asked about only now and then. Its other attempts
 * are refused at once, and reported on a connection that stays open.
 */
#pragma once

#include "channel.h"

#define FLOOD_REFUSALS 8
#define FLOOD_GAP_MS 100
#define FLOOD_MAX_REST_MS 1000

/* Stands for what the answer depends on: addresses (IPv6 by /64), patch and marks. */
uint64_t flood_source(const Hp__Ask *ask);

/* True if the source floods, so that the wait has been set against the share of such sources. */
bool flood_note_refusal(uint64_t source, long long waited_ms);

/*
 * Whether the source has had FLOOD_REFUSALS lately, and either the last was within FLOOD_GAP_MS or
 * such sources have had their share of the worker's time.
 */
bool flood_is_under_way(uint64_t source);
