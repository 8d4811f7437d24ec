/*
 * The template: a generation's baseline, restored in a warm decoy before any attack. CRIU needs a
 * process to dump for it, so one stays parked for as long as the generation lasts. It has the
 * mappings of a worker and none of their pages.
 */
#pragma once

#include "wire.pb-c.h"

/* In the sealing fork: starts that process, and describes it in `part` once it has parked. */
void template_start(Hp__Manifest *part);
