#include "changes.h"

#include "pieces.h"

#include <string.h>

#define WORD_BYTES sizeof(uint64_t)

/* A baseline's pages by their addresses. */
struct view {
    struct range_list ranges;
    const uint8_t **content; /* one for each range */
};

static bool view_init(struct view *view, const struct store *store)
{
    view->ranges = (struct range_list){(struct range *)store->ranges, store->range_count, 0};
    view->content = map_scratch((store->range_count + 1) * sizeof *view->content);
    const uint8_t *content = store->bytes;
    for (size_t i = 0; view->content && i < store->range_count; i++) {
        view->content[i] = content;
        content += store->ranges[i].end - store->ranges[i].start;
    }
    return view->content != NULL;
}

/* The bytes from `address` to the end of its page. A page that the baseline lacks is zero. */
static const void *view_at(const struct view *view, uintptr_t address)
{
    static const uint64_t zeros[PAGE_BYTES / WORD_BYTES];
    const struct range *range = range_list_find(&view->ranges, address);
    if (!range)
        return zeros;
    return view->content[range - view->ranges.items] + (address - range->start);
}

static uint64_t word_at(const struct view *view, uintptr_t address)
{
    return *(const uint64_t *)view_at(view, address);
}

struct comparison {
    struct view own, base;
    const struct range_list *writable;
    struct range_list found;
    uint8_t *bytes;
    size_t size;
};

static struct range *last_found(const struct comparison *comparison)
{
    const struct range_list *found = &comparison->found;
    return found->count ? &found->items[found->count - 1] : NULL;
}

/* Adds the changed word with all its neighbours up to the zeros, and the zero after them. */
static bool add_run(struct comparison *comparison, uintptr_t changed)
{
    const struct range *bounds = range_list_find(comparison->writable, changed);
    struct range *last = last_found(comparison);
    if (!bounds)
        return false;
    uintptr_t start = changed,
              floor = last && last->end > bounds->start ? last->end : bounds->start;
    while (start > floor && word_at(&comparison->own, start - WORD_BYTES))
        start -= WORD_BYTES;

    uintptr_t end = start;
    for (uint64_t word = 1; end < bounds->end && (word || end <= changed); end += WORD_BYTES) {
        if (comparison->size == CHANGES_MAX_BYTES)
            return false;
        word = word_at(&comparison->own, end);
        memcpy(comparison->bytes + comparison->size, &word, WORD_BYTES);
        comparison->size += WORD_BYTES;
    }
    if (!last || last->end != start)
        return range_list_add(&comparison->found, start, end);
    last->end = end;
    return true;
}

static bool compare_page(struct comparison *comparison, uintptr_t page)
{
    const uint64_t *own = view_at(&comparison->own, page), *base = view_at(&comparison->base, page);
    if (own == base || memcmp(own, base, PAGE_BYTES) == 0)
        return true;
    for (size_t i = 0; i < PAGE_BYTES / WORD_BYTES; i++) {
        const struct range *last = last_found(comparison);
        uintptr_t address = page + i * WORD_BYTES;
        if (own[i] != base[i] && (!last || address >= last->end) && !add_run(comparison, address))
            return false;
    }
    return true;
}

bool changes_find(struct changes *changes, const struct store *own, const struct store *base,
                  const struct range_list *readable, const struct range_list *writable)
{
    const uint8_t *identity = own->bytes + own->pages_size;
    if (own->identity_size != base->identity_size ||
        memcmp(identity, base->bytes + base->pages_size, own->identity_size) != 0)
        return false;

    struct comparison comparison = {.writable = writable, .bytes = map_scratch(CHANGES_MAX_BYTES)};
    if (!comparison.bytes || !view_init(&comparison.own, own) ||
        !view_init(&comparison.base, base) ||
        !range_list_init(&comparison.found, CHANGES_MAX_RANGES))
        return false;
    for (size_t i = 0; i < readable->count; i++)
        for (uintptr_t page = readable->items[i].start; page < readable->items[i].end;
             page += PAGE_BYTES)
            if (!compare_page(&comparison, page))
                return false;

    *changes = (struct changes){comparison.found.items, comparison.found.count, comparison.bytes,
                                comparison.size};
    return pieces_erase(comparison.bytes, comparison.size, identity, own->identity_size);
}
