/* The baseline: a worker's private memory from before it served anyone, without its keys. */
#pragma once

#include "hp.h"
#include "maps.h"

/* Takes it, and says in `state` where it lies and what this worker has changed of it. */
enum hp_status baseline_take(void);

/* Whether this file mapping was there when the baseline was taken. */
bool baseline_has_file(const struct mapping *mapping);
