/* This process's mappings, read without malloc or stdio so that a bare fork can do it. */
#pragma once

#include "range.h"

#define MAPS_MAX 16384

enum mapping_kind {
    MAPPING_ANONYMOUS,
    MAPPING_FILE,
    MAPPING_SHARED,
    MAPPING_STACK,
    MAPPING_KERNEL
};

struct mapping {
    uintptr_t start, end;
    uint64_t inode;
    int protection;
    enum mapping_kind kind;
};

struct maps {
    size_t count;
    struct mapping items[MAPS_MAX];
    char text[1 << 16];
};

/* Null on failure. The result does not list the mapping that holds it. */
struct maps *maps_read(void);
void maps_free(struct maps *maps);

/* Parses one NUL-terminated line of /proc/self/maps. */
bool mapping_parse(const char *line, struct mapping *mapping);

/* Whether both map the same object at the same place. */
bool mapping_same(const struct mapping *one, const struct mapping *other);
