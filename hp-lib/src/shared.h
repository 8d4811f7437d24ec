/* Copies of the server's shared mappings from before any worker wrote to them. */
#pragma once

#include "hp.h"

#include <stdbool.h>

/* Copies the mappings that are new, and forgets those that are gone. */
enum hp_status shared_snapshot(void);

/* In a decoy: maps each copy where its original was. */
bool shared_restore(void);
