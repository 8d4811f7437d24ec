#include "spares.h"

#include "glibc.h"
#include "owners.h"

#include <pthread.h>

#define BYTES_FOR_A_THREAD ((size_t)128 << 10)

/* Neither has room, and nothing writes to them. */
static struct spares not_yet_made, ended;

THREAD_LOCAL struct spares *spares = &not_yet_made;

static pthread_key_t thread_end;
static bool sees_threads_end;

static void empty(struct spare_bin *bin)
{
    while (bin->count > 0) {
        void *block = spare_take(bin->size);
        owners_set(block, OWNER_NONE, 0);
        glibc_free(block);
    }
}

static void empty_all(void)
{
    for (size_t i = 0; i < 1 << SPARE_BIN_BITS; i++)
        empty(&spares->bins[i]);
}

static void end(void *own)
{
    if (heap_phase != HEAP_SERVING)
        return;
    empty_all();
    spares = &ended;
    glibc_free(own);
}

__attribute__((constructor)) static void watch_threads(void)
{
    sees_threads_end = pthread_key_create(&thread_end, end) == 0;
}

static void begin(void)
{
    struct spares *own = sees_threads_end ? glibc_calloc(1, sizeof *own) : NULL;
    spares = &ended;
    if (own && pthread_setspecific(thread_end, own) == 0) {
        own->room = BYTES_FOR_A_THREAD;
        spares = own;
    } else {
        glibc_free(own);
    }
}

/* What stands in the way is given back, so that sizes which are no longer used hold no place. */
bool spares_make_room(size_t size)
{
    if (spares == &not_yet_made)
        begin();
    if (spares == &ended)
        return false;
    struct spare_bin *bin = spare_bin_of(size);
    empty(bin);
    bin->size = size;
    if (spares->room < size)
        empty_all();
    return true;
}
