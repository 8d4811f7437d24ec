#include "shared.h"

#include "maps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_SNAPSHOTS 4096

struct page_copy {
    struct page_copy *next;
    uintptr_t address;
    char bytes[PAGE_BYTES];
};

/* Zero pages are left out: a new zone of many megabytes has only a few others. */
static struct snapshot {
    struct mapping mapping;
    struct page_copy *pages;
} snapshots[MAX_SNAPSHOTS];
static size_t snapshot_count;

static void forget(struct snapshot *snapshot)
{
    while (snapshot->pages) {
        struct page_copy *page = snapshot->pages;
        snapshot->pages = page->next;
        free(page);
    }
    *snapshot = snapshots[--snapshot_count];
}

static bool is_mapped(const struct mapping *mapping, const struct maps *maps)
{
    for (size_t i = 0; i < maps->count; i++)
        if (mapping_same(mapping, &maps->items[i]))
            return true;
    return false;
}

static bool is_copied(const struct mapping *mapping)
{
    for (size_t i = 0; i < snapshot_count; i++)
        if (mapping_same(mapping, &snapshots[i].mapping))
            return true;
    return false;
}

/* Reading an untouched shared page would allocate it, so ask first. */
static bool holds_data(uintptr_t page)
{
    unsigned char resident = 0;
    return mincore((void *)page, PAGE_BYTES, &resident) == 0 && resident & 1 && !page_is_zero(page);
}

static enum hp_status copy(const struct mapping *mapping)
{
    if (snapshot_count == MAX_SNAPSHOTS)
        return HP_ERROR_LIMIT;
    struct snapshot *snapshot = &snapshots[snapshot_count++];
    *snapshot = (struct snapshot){*mapping, NULL};
    /* A file that is only read, such as a GeoIP database, may be private. A decoy gets zeros. */
    if (!(mapping->protection & PROT_WRITE))
        return HP_OK;
    for (uintptr_t address = mapping->start; address < mapping->end; address += PAGE_BYTES) {
        if (!holds_data(address))
            continue;
        struct page_copy *page = malloc(sizeof *page);
        if (!page)
            return HP_ERROR_SYSTEM;
        page->next = snapshot->pages;
        page->address = address;
        memcpy(page->bytes, (void *)address, PAGE_BYTES);
        snapshot->pages = page;
    }
    return HP_OK;
}

enum hp_status shared_snapshot(void)
{
    struct maps *maps = maps_read();
    if (!maps)
        return HP_ERROR_SYSTEM;
    for (size_t i = snapshot_count; i-- > 0;)
        if (!is_mapped(&snapshots[i].mapping, maps))
            forget(&snapshots[i]);

    enum hp_status status = HP_OK;
    for (size_t i = 0; i < maps->count && status == HP_OK; i++) {
        const struct mapping *mapping = &maps->items[i];
        if (mapping->kind == MAPPING_SHARED && !is_copied(mapping))
            status = copy(mapping);
    }
    maps_free(maps);
    return status;
}

bool shared_restore(void)
{
    for (size_t i = 0; i < snapshot_count; i++) {
        const struct mapping *mapping = &snapshots[i].mapping;
        /* Reading private zeros costs no memory. */
        int sharing = mapping->protection & PROT_WRITE ? MAP_SHARED : MAP_PRIVATE;
        if (mmap((void *)mapping->start, mapping->end - mapping->start, mapping->protection,
                 sharing | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
            return false;
        for (struct page_copy *page = snapshots[i].pages; page; page = page->next)
            memcpy((void *)page->address, page->bytes, PAGE_BYTES);
    }
    return true;
}
