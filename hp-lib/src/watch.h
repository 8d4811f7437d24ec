/* The hooks of testing/watch_writes.c. In the real library they do nothing. */
#pragma once

#include "hp.h"

#ifdef HP_WATCH_WRITES
void watch_made(void *block);
void watch_freed(const void *block);
void watch_switch(uint64_t from, uint64_t to);
void watch_check(struct hp_session *session);
#else
static inline void watch_made(void *block) {}
static inline void watch_freed(const void *block) {}
static inline void watch_switch(uint64_t from, uint64_t to) {}
static inline void watch_check(struct hp_session *session) {}
#endif
