/* Waits with a deadline. */
#pragma once

#include <stdbool.h>

/* Whether `descriptor` became readable or closed in time. Signals do not stretch the wait. */
bool wait_readable(int descriptor, int timeout_ms);

long long monotonic_ms(void);
