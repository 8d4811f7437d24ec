/* Keeps descriptor numbers meaningful across a hand-off. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A descriptor of the connection's, as the server knows it. */
struct descriptor {
    int number, status_flags, descriptor_flags;
};

bool descriptor_describe(int number, struct descriptor *description);

/* At the seal: notes the numbers that the baseline believes to be open. */
bool descriptors_remember(void);

/* Whether a decoy would write log lines to this number, which production has closed and reused. */
bool descriptor_was_log(int number);

/* A number above all that were open at the seal. */
int descriptors_first_unused(void);

/*
 * In a decoy: puts each of `received` under its `wanted` number, and /dev/null under the
 * remembered ones. Were those left free, log lines would land in whatever is opened next.
 */
bool descriptors_restore(int *received, const struct descriptor *wanted, size_t count);

void descriptors_close_all_but(const int *kept, size_t count);

/* A TCP socket that reads as closed and refuses writes, or -1. */
int descriptor_dead_socket(void);
