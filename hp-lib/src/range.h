/* Address ranges, and a list of them that never calls malloc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PAGE_BYTES ((uintptr_t)4096)

static inline uintptr_t page_floor(uintptr_t address)
{
    return address & ~(PAGE_BYTES - 1);
}

static inline uintptr_t page_ceil(uintptr_t address)
{
    return page_floor(address + PAGE_BYTES - 1);
}

struct range {
    uintptr_t start, end;
};

struct range_list {
    struct range *items;
    size_t count, capacity;
};

/* Maps room for `capacity` ranges. Only forks that soon end use these, so nothing unmaps it. */
bool range_list_init(struct range_list *list, size_t capacity);
bool range_list_add(struct range_list *list, uintptr_t start, uintptr_t end);

/* Sorts the list, and joins ranges that touch or overlap. */
void range_list_merge(struct range_list *list);

/* The index of the first range of a sorted list that ends after `address`, or `count`. */
size_t range_list_search(const struct range_list *list, uintptr_t address);

/* The range of a sorted list that holds `address`, or null. */
const struct range *range_list_find(const struct range_list *list, uintptr_t address);

/* Private zeroed memory that costs nothing until touched. Null on failure. */
void *map_scratch(size_t size);

bool page_is_zero(uintptr_t page);
