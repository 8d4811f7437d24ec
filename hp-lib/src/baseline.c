#include "baseline.h"

#include "descriptors.h"
#include "heap.h"
#include "owners.h"
#include "pem.h"
#include "process.h"
#include "secrets.h"
#include "state.h"
#include "tls.h"

#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_PAGES_BYTES ((size_t)256 << 20)
#define MAX_MANIFEST_BYTES ((size_t)32 << 20)
#define MAX_RANGES (MAX_PAGES_BYTES / PAGE_BYTES)
#define TIMEOUT_MS 10000

/* Arguments, environment and auxiliary vector lie above it; main's stale frames lie below. */
extern void *stack_end __asm__("__libc_stack_end");

/*
 * Filled by the sealing fork. It is memory and not a file because other processes of the
 * server's user could open a descriptor through /proc.
 */
struct store {
    size_t pages_size, manifest_size;
    _Alignas(PAGE_BYTES) uint8_t bytes[MAX_PAGES_BYTES + MAX_MANIFEST_BYTES];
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

/* Lists the pages that may differ from what their mapping starts with, and which are a file's. */
static bool list_candidates(struct range_list *candidates, struct range_list *of_files)
{
    struct maps *maps = maps_read();
    if (!maps || !range_list_init(candidates, (size_t)2 * MAPS_MAX) ||
        !range_list_init(of_files, MAPS_MAX))
        return false;
    for (size_t i = 0; i < maps->count; i++) {
        struct mapping mapping = maps->items[i];
        if (mapping.kind == MAPPING_STACK)
            mapping.start = page_floor((uintptr_t)stack_end);
        if (mapping.kind == MAPPING_FILE)
            range_list_add(of_files, mapping.start, mapping.end);
        int needed = mapping.kind == MAPPING_FILE ? PROT_READ | PROT_WRITE : PROT_READ;
        if (mapping.kind != MAPPING_SHARED && mapping.kind != MAPPING_KERNEL &&
            (mapping.protection & needed) == needed)
            range_list_add(candidates, mapping.start, mapping.end);
    }
    if (dl_iterate_phdr(add_relocated, candidates) != 0)
        return false;
    range_list_merge(candidates);
    return true;
}

static enum hp_status copy_pages(struct store *store, struct range_list *copied)
{
    struct range_list candidates, of_files;
    if (!list_candidates(&candidates, &of_files) || !range_list_init(copied, MAX_RANGES))
        return HP_ERROR_SYSTEM;

    for (size_t i = 0; i < candidates.count; i++) {
        struct range range = candidates.items[i];
        for (uintptr_t page = range.start; page < range.end; page += PAGE_BYTES) {
            size_t file = range_list_search(&of_files, page);
            bool of_file = file < of_files.count && of_files.items[file].start <= page;
            if (!of_file && page_is_zero(page))
                continue;
            if (store->pages_size == MAX_PAGES_BYTES)
                return HP_ERROR_LIMIT;
            uint8_t *copy = memcpy(store->bytes + store->pages_size, (void *)page, PAGE_BYTES);
            if (page == page_floor((uintptr_t)stack_end))
                memset(copy, 0, (uintptr_t)stack_end - page);
            store->pages_size += PAGE_BYTES;
            range_list_add(copied, page, page + PAGE_BYTES);
        }
    }
    range_list_merge(copied);
    return HP_OK;
}

/* Packed messages join into one when laid end to end, so the manifest is written in parts. */
static enum hp_status append(uint8_t *manifest, size_t *size, const Hp__Manifest *part)
{
    if (hp__manifest__get_packed_size(part) > MAX_MANIFEST_BYTES - *size)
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

static enum hp_status append_file_starts(uint8_t *manifest, size_t *size)
{
    enum hp_status status = HP_OK;
    for (size_t i = 0; i < file_count && status == HP_OK; i++) {
        uint64_t start = files[i].start;
        Hp__Manifest part = HP__MANIFEST__INIT;
        part.file_starts = &start;
        part.n_file_starts = 1;
        status = append(manifest, size, &part);
    }
    return status;
}

/* Runs in the sealing fork. What it changes, a decoy has and production does not. */
static enum hp_status fill(struct store *store)
{
    uint8_t *manifest = store->bytes + MAX_PAGES_BYTES;
    heap_phase = HEAP_FORKED;
    enum hp_status status = tls_destroy_keys();
    if (status == HP_OK)
        status = move_secrets(manifest, &store->manifest_size);
    if (status == HP_OK)
        status = append_file_starts(manifest, &store->manifest_size);
    tls_stop_watching();
    owners_discard();

    struct range_list copied;
    if (status != HP_OK || (status = copy_pages(store, &copied)) != HP_OK)
        return status;
    if (!pem_erase_keys((char *)store->bytes, store->pages_size))
        return HP_ERROR_KEY;
    Hp__Manifest part = HP__MANIFEST__INIT;
    part.ranges = (uint64_t *)copied.items;
    part.n_ranges = 2 * copied.count;
    part.thread_pointer = state.thread_pointer;
    status = append(manifest, &store->manifest_size, &part);
    memmove(store->bytes + store->pages_size, manifest, store->manifest_size);
    return status;
}

static enum hp_status fill_in_fork(struct store *store)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int pidfd;
    pid_t child = process_fork(0, &pidfd);
    if (child == 0)
        _exit(fill(store));
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    int code = child < 0 ? -1 : process_reap(pidfd, TIMEOUT_MS);
    return code < 0 ? HP_ERROR_SYSTEM : (enum hp_status)code;
}

enum hp_status baseline_take(void)
{
    state.thread_pointer = (uintptr_t)__builtin_thread_pointer();
    if (!list_files() || !descriptors_remember())
        return HP_ERROR_SYSTEM;
    struct store *store = mmap(NULL, sizeof *store, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (store == MAP_FAILED)
        return HP_ERROR_SYSTEM;

    enum hp_status status = fill_in_fork(store);
    size_t used = 0;
    if (status == HP_OK) {
        state.hello.address = (uintptr_t)store->bytes;
        state.hello.pages_size = store->pages_size;
        state.hello.manifest_size = store->manifest_size;
        used = page_ceil(offsetof(struct store, bytes) + store->pages_size + store->manifest_size);
    }
    madvise((char *)store + used, sizeof *store - used, MADV_REMOVE);
    munmap((char *)store + used, sizeof *store - used);
    /* It holds the keys: no CGI fork or core file gets it. */
    madvise(store, used, MADV_DONTFORK);
    madvise(store, used, MADV_DONTDUMP);
    mprotect(store, used, PROT_READ);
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
