/*
 * The difference: the file that turns a generation's baseline into one connection's process.
 * After this head come the three lists of ranges, and then the content of the last two.
 * redaction/difference.go reads and writes the same format.
 */
#pragma once

#include "range.h"

struct difference_head {
    /* The address of the `struct handoff`, on the kept stack. */
    uint64_t handoff;
    /* The worker's private mappings that are no file's, its changes, and the connection's memory.
     */
    uint64_t mapping_count, change_count, kept_count;
};

/* What the prepared method adds to the worker's changes. */
struct capture {
    const void *handoff;
    struct range_list mappings, kept;
    uint8_t *bytes;
    size_t size;
};

/*
 * Makes an empty file for one. The process is no longer dumpable then, so that others of the
 * server's user cannot open the file through /proc.
 */
int difference_create(void);

/* Writes the worker's changes and the capture into the empty `file`, and sends that. */
bool difference_send(int channel, int file, const struct capture *capture);

/*
 * In a restored template, which has the `mapped` ranges already: reads a difference into place.
 * Returns its `handoff`, or null.
 */
void *difference_apply(int file, const struct range_list *mapped);
