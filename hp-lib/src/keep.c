#include "keep.h"

#include "heap.h"
#include "owners.h"

#define MAX_BLOCKS 65536

#ifndef HP_KEEP_ALL
#define HP_KEEP_ALL false
#endif

struct search {
    struct range_list blocks; /* all that the owner has, ascending */
    struct range_list unread; /* reached, and not yet searched for pointers */
    bool *reached;
};

static bool add_block(void *block, void *blocks)
{
    return range_list_add(blocks, (uintptr_t)block, (uintptr_t)block + heap_block_size(block));
}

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

bool keep_list_build(struct range_list *keep, uint64_t owner, const struct range *roots,
                     size_t root_count)
{
    struct search search = {.reached = map_scratch(MAX_BLOCKS)};
    if (!search.reached || !range_list_init(&search.blocks, MAX_BLOCKS) ||
        !range_list_init(&search.unread, MAX_BLOCKS) ||
        !range_list_init(keep, MAX_BLOCKS + root_count) ||
        !owners_each(owner, add_block, &search.blocks))
        return false;

    for (size_t i = 0; i < root_count; i++)
        follow_pointers(&search, roots[i]);
    while (search.unread.count > 0)
        follow_pointers(&search, search.unread.items[--search.unread.count]);

    for (size_t i = 0; i < search.blocks.count; i++) {
        struct range block = search.blocks.items[i];
        if (search.reached[i] || HP_KEEP_ALL)
            range_list_add(keep, block.start - HEAP_HEADER_BYTES, block.end);
    }
    for (size_t i = 0; i < root_count; i++)
        range_list_add(keep, roots[i].start, roots[i].end);
    range_list_merge(keep);
    return keep->count <= KEEP_MAX_RANGES;
}
