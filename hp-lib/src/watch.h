/* The hooks of testing/watch_writes.c. In the real library they do nothing. */
#pragma once

#include "hp.h"

#ifdef HP_WATCH_WRITES
#define WATCH_HOOK(signature) void signature;
#else
#define WATCH_HOOK(signature)                                                                      \
    static inline void signature {}
#endif

WATCH_HOOK(watch_made(void *block))
WATCH_HOOK(watch_freed(const void *block))
WATCH_HOOK(watch_switch(uint64_t from, uint64_t to))
WATCH_HOOK(watch_check(struct hp_session *session))
