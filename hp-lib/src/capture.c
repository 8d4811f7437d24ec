/*
 * The child's side of the prepared method: it writes the connection's memory into a difference.
 * It has one thread, and locks that other threads held stay locked, so it calls nothing that
 * allocates or locks. To need no second fork, it copies the blocks and then dismantles them.
 */
#include "difference.h"
#include "handoff.h"
#include "keep.h"
#include "owned.h"
#include "process.h"
#include "session.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Ending takes the processor for longer than the hand-off does, so it is left until after that. */
#define LINGER_MS 100

static bool list_mappings(struct range_list *anonymous, const struct maps *maps)
{
    if (!range_list_init(anonymous, maps->count))
        return false;
    for (const struct mapping *each = maps->items; each < maps->items + maps->count; each++)
        if (each->kind == MAPPING_ANONYMOUS && each->protection != PROT_NONE)
            range_list_add(anonymous, each->start, each->end);
    range_list_merge(anonymous);
    return true;
}

static void append(struct capture *capture, struct range range, const void *content)
{
    struct range_list *kept = &capture->kept;
    if (kept->count > 0 && kept->items[kept->count - 1].end == range.start)
        kept->items[kept->count - 1].end = range.end;
    else
        range_list_add(kept, range.start, range.end);
    memmove(capture->bytes + capture->size, content, range.end - range.start);
    capture->size += range.end - range.start;
}

static struct range with_header(struct range block)
{
    return (struct range){block.start - HEAP_HEADER_BYTES, block.end};
}

/* Copies the roots into the capture, and the blocks to just behind them. */
static bool copy_memory(struct capture *capture, const struct range *roots, size_t root_count,
                        const struct range_list *blocks)
{
    size_t size = 0;
    for (size_t i = 0; i < root_count; i++)
        size += roots[i].end - roots[i].start;
    for (size_t i = 0; i < blocks->count; i++)
        size += blocks->items[i].end - with_header(blocks->items[i]).start;
    capture->bytes =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (capture->bytes == MAP_FAILED ||
        !range_list_init(&capture->kept, root_count + blocks->count))
        return false;

    for (size_t i = 0; i < root_count; i++)
        append(capture, roots[i], (void *)roots[i].start);
    uint8_t *copy = capture->bytes + capture->size;
    for (size_t i = 0; i < blocks->count; i++) {
        struct range range = with_header(blocks->items[i]);
        copy = mempcpy(copy, (void *)range.start, range.end - range.start);
    }
    return true;
}

/* Closes the gaps between the copies of the owned blocks. No other copy leaves this process. */
static void append_owned(struct capture *capture, const struct range_list *blocks,
                         const bool *owned)
{
    const uint8_t *copy = capture->bytes + capture->size;
    for (size_t i = 0; i < blocks->count; i++) {
        struct range range = with_header(blocks->items[i]);
        if (owned[i])
            append(capture, range, copy);
        copy += range.end - range.start;
    }
}

__attribute__((noinline)) static void capture_and_send(struct handoff *handoff, int closed_signal,
                                                       uintptr_t stack_bottom)
{
    /* Made first, so that its number is none that the server's code could write to. */
    int file = difference_create();
    descriptors_close_all_but((int[]){handoff->channel, file, closed_signal}, 3);
    close(closed_signal);

    struct hp_plan *plan = &handoff->plan;
    struct capture capture = {.handoff = handoff};
    struct range_list made, reached;
    struct maps *maps = maps_read();
    plan->ranges[plan->range_count] = (struct range){stack_bottom, scope.stack_top};
    const size_t root_count = plan->range_count + 1;
    if (file < 0 || !maps || !list_mappings(&capture.mappings, maps) ||
        !made_list(&made, scope.session, &capture.mappings) ||
        !keep_reached(&reached, &made, plan->ranges, root_count) ||
        !copy_memory(&capture, plan->ranges, root_count, &reached))
        return;
    const bool *owned = owned_among(&made, &reached, scope.session, maps);
    if (!owned)
        return;
    append_owned(&capture, &reached, owned);
    if (difference_send(handoff->channel, file, &capture))
        wait_readable(handoff->channel, LINGER_MS);
}

__attribute__((noinline)) void handoff_capture(struct handoff *handoff, int closed_signal)
{
    if (__builtin_setjmp(handoff->landing))
        return;
    capture_and_send(handoff, closed_signal, stack_pointer());
    _exit(0);
}
