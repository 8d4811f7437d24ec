/*
 * What the workers of one generation share. The master makes room for one baseline, the first
 * worker to seal fills it, and each later one keeps only its changes to that.
 */
#pragma once

#include "store.h"

/* In the master. Lets go of the last generation's store, and ends its template's process. */
void generation_end(void);

/* In the master. If this fails, each worker keeps a whole baseline. */
void generation_begin(void);

/* In the sealing fork. True for only one worker, which must then call generation_publish. */
bool generation_claim(void);
void generation_publish(const struct store *baseline);

/* In the sealing fork. The published baseline, or null if none comes in time. */
const struct store *generation_await(void);

/* Both ends of the socket that the template's process parks on, or -1. */
int generation_template_end(void);
int generation_server_end(void);

/* In a worker whose sealing fork has published the baseline, or seen it. Null on failure. */
const struct store *generation_baseline(void);

/* In every worker, after the seal: keeps the store from its forks. */
void generation_leave_to_worker(void);
