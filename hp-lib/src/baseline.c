#include "baseline.h"

#include "descriptors.h"
#include "generation.h"
#include "heap.h"
#include "owners.h"
#include "pem.h"
#include "process.h"
#include "secrets.h"
#include "state.h"
#include "template.h"
#include "tls.h"

#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TIMEOUT_MS 10000

/* Arguments, environment and auxiliary vector lie above it; main's stale frames lie below. */
extern void *stack_end __asm__("__libc_stack_end");

/* What the sealing fork leaves for the worker. */
struct outcome {
    /* The generation's baseline serves. The store's bytes are then the worker's changes to it. */
    bool borrows;
    size_t change_count, changes_size;
    struct store store;
};

/* The pages that may differ from what their mapping starts with, and some kinds among them. */
struct candidates {
    struct range_list all, of_files, writable;
};

static struct mapping *files;
static size_t file_count;

bool baseline_has_file(const struct mapping *mapping)
{
    for (size_t i = 0; i < file_count; i++)
        if (mapping_same(mapping, &files[i]))
            return true;
    return false;
}

static bool list_files(void)
{
    struct maps *maps = maps_read();
    if (!maps)
        return false;
    files = calloc(maps->count, sizeof *files);
    for (size_t i = 0; files && i < maps->count; i++)
        if (maps->items[i].kind == MAPPING_FILE)
            files[file_count++] = maps->items[i];
    maps_free(maps);
    return files != NULL;
}

/* The loader wrote these pages and then made them read-only. */
static int add_relocated(struct dl_phdr_info *object, size_t size, void *candidates)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO &&
            !range_list_add(candidates, page_floor(start), page_ceil(start + segment->p_memsz)))
            return 1;
    }
    return 0;
}

static bool list_candidates(struct candidates *candidates)
{
    struct maps *maps = maps_read();
    if (!maps || !range_list_init(&candidates->all, (size_t)2 * MAPS_MAX) ||
        !range_list_init(&candidates->of_files, MAPS_MAX) ||
        !range_list_init(&candidates->writable, MAPS_MAX))
        return false;
    for (size_t i = 0; i < maps->count; i++) {
        struct mapping mapping = maps->items[i];
        if (mapping.kind == MAPPING_STACK)
            mapping.start = page_floor((uintptr_t)stack_end);
        if (mapping.kind == MAPPING_FILE)
            range_list_add(&candidates->of_files, mapping.start, mapping.end);
        int needed = mapping.kind == MAPPING_FILE ? PROT_READ | PROT_WRITE : PROT_READ;
        if (mapping.kind == MAPPING_SHARED || mapping.kind == MAPPING_KERNEL ||
            (mapping.protection & needed) != needed)
            continue;
        range_list_add(&candidates->all, mapping.start, mapping.end);
        if (mapping.protection & PROT_WRITE)
            range_list_add(&candidates->writable, mapping.start, mapping.end);
    }
    if (dl_iterate_phdr(add_relocated, &candidates->all) != 0)
        return false;
    range_list_merge(&candidates->all);
    range_list_merge(&candidates->writable);
    return true;
}

static enum hp_status copy_pages(struct store *store, const struct candidates *candidates)
{
    struct range_list copied = {store->ranges, 0, STORE_MAX_RANGES};
    for (size_t i = 0; i < candidates->all.count; i++) {
        struct range range = candidates->all.items[i];
        for (uintptr_t page = range.start; page < range.end; page += PAGE_BYTES) {
            if (!range_list_find(&candidates->of_files, page) && page_is_zero(page))
                continue;
            if (store->pages_size == STORE_MAX_PAGES_BYTES)
                return HP_ERROR_LIMIT;
            uint8_t *copy = memcpy(store->bytes + store->pages_size, (void *)page, PAGE_BYTES);
            if (page == page_floor((uintptr_t)stack_end))
                memset(copy, 0, (uintptr_t)stack_end - page);
            store->pages_size += PAGE_BYTES;
            range_list_add(&copied, page, page + PAGE_BYTES);
        }
    }
    range_list_merge(&copied);
    store->range_count = copied.count;
    return HP_OK;
}

/* Packed messages join into one when laid end to end, so the manifest is written in parts. */
static enum hp_status append(uint8_t *manifest, size_t *size, const Hp__Manifest *part)
{
    if (hp__manifest__get_packed_size(part) > STORE_MAX_MANIFEST_BYTES - *size)
        return HP_ERROR_LIMIT;
    *size += hp__manifest__pack(part, manifest + *size);
    return HP_OK;
}

/* Moves all that only the controller may know out of this process's memory. */
static enum hp_status move_secrets(uint8_t *manifest, size_t *size)
{
    Hp__Manifest part = HP__MANIFEST__INIT;
    part.keys = secrets.keys.values;
    part.n_keys = secrets.keys.count;
    part.guessable = secrets.guessable.values;
    part.n_guessable = secrets.guessable.count;
    enum hp_status status = append(manifest, size, &part);
    secrets_erase_places();
    secrets_discard();

    for (char **variable = state.environment; *variable && status == HP_OK; variable++) {
        ProtobufCBinaryData text = {strlen(*variable), (uint8_t *)*variable};
        part = (Hp__Manifest)HP__MANIFEST__INIT;
        part.environment = &text;
        part.n_environment = 1;
        status = append(manifest, size, &part);
        free(*variable);
    }
    memset(&state.controller, 0, sizeof state.controller);
    return status;
}

static enum hp_status append_layout(uint8_t *manifest, size_t *size)
{
    Hp__Manifest part = HP__MANIFEST__INIT;
    part.thread_pointer = state.thread_pointer;
    enum hp_status status = append(manifest, size, &part);
    for (size_t i = 0; i < file_count && status == HP_OK; i++) {
        uint64_t start = files[i].start;
        part = (Hp__Manifest)HP__MANIFEST__INIT;
        part.file_starts = &start;
        part.n_file_starts = 1;
        status = append(manifest, size, &part);
    }
    return status;
}

/* Runs in the sealing fork. What it changes, a decoy has and production does not. */
static enum hp_status fill(struct store *store, struct candidates *candidates)
{
    uint8_t *manifest = store->bytes + STORE_MAX_PAGES_BYTES;
    heap_phase = HEAP_FORKED;
    enum hp_status status = tls_destroy_keys();
    if (status == HP_OK)
        status = move_secrets(manifest, &store->manifest_size);
    if (status == HP_OK)
        status = append_layout(manifest, &store->manifest_size);
    store->identity_size = store->manifest_size;
    tls_stop_watching();
    owners_discard();

    if (status == HP_OK)
        status = list_candidates(candidates) ? copy_pages(store, candidates) : HP_ERROR_SYSTEM;
    if (status != HP_OK)
        return status;
    if (!pem_erase_keys((char *)store->bytes, store->pages_size))
        return HP_ERROR_KEY;
    Hp__Manifest part = HP__MANIFEST__INIT;
    part.ranges = (uint64_t *)store->ranges;
    part.n_ranges = 2 * store->range_count;
    status = append(manifest, &store->manifest_size, &part);
    memmove(store->bytes + store->pages_size, manifest, store->manifest_size);
    return status;
}

static void publish(struct store *store)
{
    Hp__Manifest part = HP__MANIFEST__INIT;
    /* The prepared method needs an adapter that can dismantle a connection. */
    if (state.dismantle)
        template_start(&part);
    (void)append(store->bytes + store->pages_size, &store->manifest_size, &part);
    generation_publish(store);
}

/* Replaces the worker's baseline with its changes to the generation's, if that is possible. */
static bool borrow(struct outcome *outcome, const struct candidates *candidates)
{
    const struct store *base = generation_await();
    struct changes changes;
    if (!base ||
        !changes_find(&changes, &outcome->store, base, &candidates->all, &candidates->writable))
        return false;
    void *bytes =
        mempcpy(outcome->store.bytes, changes.ranges, changes.count * sizeof(struct range));
    memcpy(bytes, changes.bytes, changes.size);
    outcome->change_count = changes.count;
    outcome->changes_size = changes.size;
    return true;
}

static enum hp_status seal(struct outcome *outcome)
{
    struct candidates candidates;
    enum hp_status status = fill(&outcome->store, &candidates);
    if (status != HP_OK)
        return status;
    bool is_first = generation_claim();
    if (is_first)
        publish(&outcome->store);
    outcome->borrows = is_first || borrow(outcome, &candidates);
    return HP_OK;
}

static enum hp_status seal_in_fork(struct outcome *outcome)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int pidfd;
    pid_t child = process_fork(0, &pidfd);
    if (child == 0)
        _exit(seal(outcome));
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    int code = child < 0 ? -1 : process_reap(pidfd, TIMEOUT_MS);
    return code < 0 ? HP_ERROR_SYSTEM : (enum hp_status)code;
}

static void announce(const struct store *store, uint64_t id)
{
    state.hello.baseline = id;
    state.hello.address = (uintptr_t)store->bytes;
    state.hello.pages_size = store->pages_size;
    state.hello.manifest_size = store->manifest_size;
}

/* Returns how many of the store's bytes the worker needs from now on. */
static size_t adopt(const struct outcome *outcome, const struct store *generations)
{
    const struct store *own = &outcome->store;
    if (!outcome->borrows) {
        uint64_t id;
        arc4random_buf(&id, sizeof id);
        announce(own, id);
        /* It holds the keys: no CGI fork gets it. */
        madvise((void *)outcome, sizeof *outcome, MADV_DONTFORK);
        return own->pages_size + own->manifest_size;
    }
    announce(generations, state.hello.generation);
    if (outcome->change_count == 0)
        return 0;
    size_t list_size = outcome->change_count * sizeof(struct range);
    state.changes = (struct changes){(const struct range *)own->bytes, outcome->change_count,
                                     own->bytes + list_size, outcome->changes_size};
    return list_size + outcome->changes_size;
}

static void discard(uint8_t *start, const uint8_t *end)
{
    madvise(start, (size_t)(end - start), MADV_REMOVE);
    munmap(start, (size_t)(end - start));
}

enum hp_status baseline_take(void)
{
    state.thread_pointer = (uintptr_t)__builtin_thread_pointer();
    if (!list_files() || !descriptors_remember())
        return HP_ERROR_SYSTEM;
    struct outcome *outcome = mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (outcome == MAP_FAILED)
        return HP_ERROR_SYSTEM;

    enum hp_status status = seal_in_fork(outcome);
    const struct store *generations = outcome->borrows ? generation_baseline() : NULL;
    if (status == HP_OK && outcome->borrows && !generations)
        status = HP_ERROR_SYSTEM;
    size_t used = status == HP_OK ? adopt(outcome, generations) : 0;
    uint8_t *bytes = outcome->store.bytes;
    /* The rest of the last page is what the changes have not covered of the whole baseline. */
    memset(bytes + used, 0, page_ceil(used) - used);
    discard((uint8_t *)outcome, bytes);
    discard(bytes + page_ceil(used), (uint8_t *)(outcome + 1));
    madvise(bytes, used, MADV_DONTDUMP);
    mprotect(bytes, used, PROT_READ);
    return status;
}

void hp_retire(const void *value, size_t size)
{
    if (!state.sealed || size < SECRET_MIN_BYTES)
        return;
    uint8_t *manifest = (uint8_t *)state.hello.address + state.hello.pages_size;
    uint8_t *copy = memmem(manifest, state.hello.manifest_size, value, size);
    if (!copy || mprotect(manifest, state.hello.manifest_size, PROT_READ | PROT_WRITE) != 0)
        return;
    arc4random_buf(copy, size);
    mprotect(manifest, state.hello.manifest_size, PROT_READ);
}
