/*
 * For tests only: finds sessions that write into another's block. It keeps a copy of every block
 * that a session has made, and compares them all whenever a thread changes sessions.
 *
 * Findings are appended to the library's own path plus ".writes", if that file exists:
 *
 *     watching           a process has begun to compare blocks
 *     shared SIZE TEXT   a session wrote text into a block that another had made
 *     OWNED SIZE TEXT    and that other one owns it, so a decoy could have got the text
 *     UNCHECKED ...      that connection could not be dismantled
 */
#include "heap.h"
#include "owned.h"
#include "owners.h"
#include "process.h"
#include "watch.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_WATCHED ((size_t)1 << 22)
#define MAX_THREADS 4096
#define CHECK_MS 20000

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void glibc_free(void *block) __asm__("__libc_free");

struct watched {
    uint64_t *block, *copy;
    uint64_t owner;
    size_t size;
    uint64_t foreign_word; /* the first that another session wrote, or 0 */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the four below */
static struct watched *watched;
static size_t watched_count;
static uint64_t entered[MAX_THREADS];
static size_t entered_count;

static char log_path[PATH_MAX];
static bool in_servers_fork;

static void on_fork(void)
{
    in_servers_fork = heap_phase == HEAP_SERVING;
}

__attribute__((constructor)) static void start(void)
{
    Dl_info library;
    if (!dladdr(log_path, &library) || pthread_atfork(NULL, NULL, on_fork) != 0)
        abort();
    (void)snprintf(log_path, sizeof log_path, "%s.writes", library.dli_fname);
}

static bool append(const char *line)
{
    int log = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log >= 0 && (write(log, line, strlen(line)) < 0 || close(log) != 0))
        abort();
    return log >= 0;
}

static void note(const char *finding, const struct watched *each)
{
    char line[64];
    (void)snprintf(line, sizeof line, "%s %zu %.8s\n", finding, each->size,
                   (const char *)&each->foreign_word);
    append(line);
}

static bool begin(void)
{
    return heap_phase == HEAP_SERVING && !in_servers_fork && pthread_mutex_lock(&mutex) == 0;
}

void watch_made(void *block)
{
    if (!block || !begin())
        return;
    if ((!watched && !(watched = map_scratch(MAX_WATCHED * sizeof *watched))) ||
        watched_count == MAX_WATCHED)
        abort();
    watched[watched_count++] = (struct watched){.block = block, .size = heap_block_size(block)};
    pthread_mutex_unlock(&mutex);
}

void watch_freed(const void *block)
{
    if (!begin())
        return;
    for (size_t i = watched_count; i-- > 0;) {
        if (watched[i].block == block) {
            glibc_free(watched[i].copy);
            watched[i] = watched[--watched_count];
            break;
        }
    }
    pthread_mutex_unlock(&mutex);
}

static uint64_t *entry_of(uint64_t owner)
{
    for (size_t i = 0; i < entered_count; i++)
        if (entered[i] == owner)
            return &entered[i];
    return NULL;
}

/*
 * Neighbours in a list or tree rightly change each other's links, counts and times. All of those
 * have a zero byte, or are small and negative. Any 15 bytes of text, and nearly any of a key, hold
 * a word without.
 */
static uint64_t first_new_text(const struct watched *each)
{
    for (size_t i = 0; i < each->size / sizeof(uint64_t); i++) {
        uint64_t word = each->block[i];
        if (word != each->copy[i] && word >> 48 != 0xffff && !memchr(&word, 0, sizeof word))
            return word;
    }
    return 0;
}

static void compare(struct watched *each, uint64_t leaving)
{
    uint64_t owner = owners_get(each->block);
    if (owner < OWNER_FIRST_SESSION || (owner != leaving && entry_of(owner)))
        return;
    /* A test can make the file only once the server runs. */
    static bool has_said_so;
    has_said_so = has_said_so || append("watching\n");
    if (!each->copy && !(each->copy = glibc_malloc(each->size)))
        abort();
    if (owner == each->owner && owner != leaving) {
        if (memcmp(each->copy, each->block, each->size) == 0)
            return;
        if (entered_count > 0 && !each->foreign_word && (each->foreign_word = first_new_text(each)))
            note("shared", each);
    }
    each->owner = owner;
    memcpy(each->copy, each->block, each->size);
}

void watch_switch(uint64_t from, uint64_t to)
{
    if (from == to || !begin())
        return;
    for (size_t i = 0; i < watched_count; i++)
        compare(&watched[i], from);
    uint64_t *entry = entry_of(from);
    if (entry)
        *entry = entered[--entered_count];
    if (to && entered_count < MAX_THREADS)
        entered[entered_count++] = to;
    pthread_mutex_unlock(&mutex);
}

static bool is_due(const struct watched *each, const struct hp_session *session)
{
    return each->foreign_word && each->owner == session->owner;
}

static int note_owned(struct hp_session *session)
{
    struct range_list owned;
    if (!owned_list(&owned, session))
        return 1;
    for (size_t i = 0; i < watched_count; i++) {
        uintptr_t block = (uintptr_t)watched[i].block;
        size_t index = range_list_search(&owned, block);
        if (is_due(&watched[i], session) && index < owned.count &&
            owned.items[index].start == block)
            note("OWNED", &watched[i]);
    }
    return 0;
}

static void check_in_fork(struct hp_session *session, const struct watched *first)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int pidfd;
    pid_t child = process_fork(0, &pidfd);
    if (child == 0)
        _exit(note_owned(session));
    if (child < 0 || process_reap(pidfd, CHECK_MS) != 0)
        note("UNCHECKED", first);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* A block that others have used stays due, as the connection may come to own it later. */
void watch_check(struct hp_session *session)
{
    if (!begin())
        return;
    for (size_t i = 0; i < watched_count; i++) {
        if (is_due(&watched[i], session)) {
            check_in_fork(session, &watched[i]);
            break;
        }
    }
    pthread_mutex_unlock(&mutex);
}
