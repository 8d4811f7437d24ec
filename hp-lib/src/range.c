#include "range.h"

#include <string.h>
#include <sys/mman.h>

bool page_is_zero(uintptr_t page)
{
    const char *bytes = (const char *)page;
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, PAGE_BYTES - 1) == 0;
}

void *map_scratch(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* Use is sparse, so one huge page would cost more than all the small ones. */
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

bool range_list_init(struct range_list *list, size_t capacity)
{
    *list = (struct range_list){map_scratch(capacity * sizeof(struct range)), 0, capacity};
    return list->items != NULL;
}

bool range_list_add(struct range_list *list, uintptr_t start, uintptr_t end)
{
    if (list->count == list->capacity)
        return false;
    list->items[list->count++] = (struct range){start, end};
    return true;
}

/* Not qsort, which can call malloc. The lists arrive nearly sorted, so insertion is quick. */
static void sort(struct range_list *list)
{
    for (size_t next = 1; next < list->count; next++) {
        struct range moving = list->items[next];
        size_t place = next;
        for (; place > 0 && list->items[place - 1].start > moving.start; place--)
            list->items[place] = list->items[place - 1];
        list->items[place] = moving;
    }
}

void range_list_merge(struct range_list *list)
{
    sort(list);
    size_t merged = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct range next = list->items[i];
        if (merged == 0 || next.start > list->items[merged - 1].end)
            list->items[merged++] = next;
        else if (next.end > list->items[merged - 1].end)
            list->items[merged - 1].end = next.end;
    }
    list->count = merged;
}

size_t range_list_search(const struct range_list *list, uintptr_t address)
{
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct range *range_list_find(const struct range_list *list, uintptr_t address)
{
    size_t index = range_list_search(list, address);
    return index < list->count && list->items[index].start <= address ? &list->items[index] : NULL;
}
