/* The baseline: a worker's private memory from before it served anyone, without its keys. */
#pragma once

#include "hp.h"
#include "maps.h"

/* Takes it, and says in `state.hello` where it lies. */
enum hp_status baseline_take(void);

/* Whether this file mapping was there when the baseline was taken. */
bool baseline_has_file(const struct mapping *mapping);
