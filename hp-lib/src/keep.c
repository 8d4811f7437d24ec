#include "keep.h"

#include "heap.h"

#ifndef HP_KEEP_ALL
#define HP_KEEP_ALL false
#endif

struct search {
    struct range_list blocks; /* ascending */
    struct range_list unread; /* reached, and not yet searched for pointers */
    bool *reached;
};

/* Roots include stack frames, whose padding the address sanitizer would object to. */
__attribute__((no_sanitize("address"))) static void follow_pointers(struct search *search,
                                                                    struct range range)
{
    const uintptr_t word = sizeof(uintptr_t);
    for (uintptr_t at = (range.start + word - 1) / word * word; at + word <= range.end;
         at += word) {
        uintptr_t target = *(const uintptr_t *)at;
        if (target < PAGE_BYTES)
            continue;
        size_t index = range_list_search(&search->blocks, target);
        if (index == search->blocks.count || search->reached[index])
            continue;
        struct range block = search->blocks.items[index];
        if (target >= block.start) {
            search->reached[index] = true;
            range_list_add(&search->unread, block.start, block.end);
        }
    }
}

bool keep_reached(struct range_list *reached, const struct range_list *blocks,
                  const struct range *roots, size_t root_count)
{
    /* One more than is needed, since no mapping can be empty. */
    size_t room = blocks->count + 1;
    struct search search = {.blocks = *blocks, .reached = map_scratch(room)};
    if (!search.reached || !range_list_init(&search.unread, room + root_count))
        return false;
    for (size_t i = 0; i < root_count; i++)
        follow_pointers(&search, roots[i]);
    while (search.unread.count > 0)
        follow_pointers(&search, search.unread.items[--search.unread.count]);

    *reached = search.unread;
    for (size_t i = 0; i < blocks->count; i++)
        if (search.reached[i] || HP_KEEP_ALL)
            range_list_add(reached, blocks->items[i].start, blocks->items[i].end);
    return true;
}

bool keep_list_build(struct range_list *keep, const struct range_list *owned,
                     const struct range *roots, size_t root_count)
{
    if (!keep_reached(keep, owned, roots, root_count))
        return false;
    for (size_t i = 0; i < keep->count; i++)
        keep->items[i].start -= HEAP_HEADER_BYTES;
    for (size_t i = 0; i < root_count; i++)
        range_list_add(keep, roots[i].start, roots[i].end);
    range_list_merge(keep);
    return keep->count <= KEEP_MAX_RANGES;
}
