#include "difference.h"

#include "channel.h"
#include "state.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

/* Ranges for one system call. Their two lists lie on the template's own stack. */
#define BATCH 512

int difference_create(void)
{
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 ? memfd_create("hp-difference", 0) : -1;
}

bool difference_send(int channel, int file, const struct capture *capture)
{
    const struct changes *changes = &state.changes;
    struct difference_head head = {(uintptr_t)capture->handoff, capture->mappings.count,
                                   changes->count, capture->kept.count};
    const struct iovec parts[] = {
        {&head, sizeof head},
        {capture->mappings.items, capture->mappings.count * sizeof(struct range)},
        {(void *)changes->ranges, changes->count * sizeof(struct range)},
        {capture->kept.items, capture->kept.count * sizeof(struct range)},
        {(void *)changes->bytes, changes->size},
        {capture->bytes, capture->size},
    };
    const int count = sizeof parts / sizeof *parts;
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;

    Hp__Captured captured = HP__CAPTURED__INIT;
    Hp__Request request = HP__REQUEST__INIT;
    request.kind_case = HP__REQUEST__KIND_CAPTURED;
    request.captured = &captured;
    uint8_t packed[8];
    return pwritev(file, parts, count, 0) == (ssize_t)size &&
           channel_send_bytes(channel, packed, hp__request__pack(&request, packed), &file, 1);
}

/* Maps zeros at all those of the pages that have no mapping. Halving ends within 35 levels. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool fill_holes(uintptr_t start, uintptr_t end)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    if (mmap((void *)start, end - start, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED)
        return true;
    if (errno != EEXIST)
        return false;
    /* This does nothing, but fails if there is a hole. */
    if (msync((void *)start, end - start, MS_ASYNC) == 0)
        return true;
    uintptr_t middle = page_floor(start + (end - start) / 2);
    return middle > start && fill_holes(start, middle) && fill_holes(middle, end);
}

static bool map_the_rest(struct range wanted, const struct range_list *mapped)
{
    for (size_t i = range_list_search(mapped, wanted.start);
         i < mapped->count && mapped->items[i].start < wanted.end; i++) {
        if (wanted.start < mapped->items[i].start &&
            !fill_holes(wanted.start, mapped->items[i].start))
            return false;
        wanted.start = mapped->items[i].end;
    }
    return wanted.start >= wanted.end || fill_holes(wanted.start, wanted.end);
}

/* For a range that the worker has unmapped since its seal, or that the template cannot write. */
static bool force_read(int file, struct range range, off_t from)
{
    uintptr_t start = page_floor(range.start), end = page_ceil(range.end);
    size_t size = range.end - range.start;
    if (pread(file, (void *)range.start, size, from) == (ssize_t)size)
        return true;
    return fill_holes(start, end) &&
           mprotect((void *)start, end - start, PROT_READ | PROT_WRITE) == 0 &&
           pread(file, (void *)range.start, size, from) == (ssize_t)size;
}

static bool read_content(int file, const struct range *ranges, size_t count, off_t *from)
{
    struct iovec places[BATCH];
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        places[i] = (struct iovec){(void *)ranges[i].start, ranges[i].end - ranges[i].start};
        size += places[i].iov_len;
    }
    bool whole = preadv(file, places, (int)count, *from) == (ssize_t)size;
    for (size_t i = 0; i < count; i++) {
        if (!whole && !force_read(file, ranges[i], *from))
            return false;
        *from += (off_t)places[i].iov_len;
    }
    return true;
}

/* Returns how many it has read, or 0. */
static size_t read_ranges(int file, struct range *ranges, size_t left, off_t *from)
{
    size_t count = left < BATCH ? left : BATCH, size = count * sizeof *ranges;
    bool whole = pread(file, ranges, size, *from) == (ssize_t)size;
    *from += (off_t)size;
    return whole ? count : 0;
}

/* It maps nothing for itself, as any address could be one that the connection needs. */
void *difference_apply(int file, const struct range_list *mapped)
{
    struct difference_head head;
    struct range ranges[BATCH];
    if (pread(file, &head, sizeof head, 0) != sizeof head)
        return NULL;
    const size_t filled_count = head.change_count + head.kept_count;
    off_t list = sizeof head;
    off_t content = list + (off_t)((head.mapping_count + filled_count) * sizeof *ranges);

    for (size_t left = head.mapping_count, count; left > 0; left -= count) {
        if (!(count = read_ranges(file, ranges, left, &list)))
            return NULL;
        for (size_t i = 0; i < count; i++)
            if (!map_the_rest(ranges[i], mapped))
                return NULL;
    }
    for (size_t left = filled_count, count; left > 0; left -= count)
        if (!(count = read_ranges(file, ranges, left, &list)) ||
            !read_content(file, ranges, count, &content))
            return NULL;
    return (void *)head.handoff;
}
