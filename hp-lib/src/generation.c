#include "generation.h"

#include "process.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* From the claim on. If the first worker dies, later ones are held up for no longer than this. */
#define PUBLISH_MS 3000
#define POLL_MICROSECONDS 500

struct generation {
    long long claimed_ms;
    bool published;
    struct store baseline;
};

static struct generation *shared;

/* The template's process ends when the master and all workers have closed the server's end. */
static struct end {
    int number;
    ino_t inode;
} server_end = {-1, 0}, template_end = {-1, 0};

static ino_t inode_of(int number)
{
    struct stat facts;
    return fstat(number, &facts) == 0 ? facts.st_ino : 0;
}

/* The server may have closed it, and have a file of its own under that number. */
static int number_of(const struct end *end)
{
    return end->inode && inode_of(end->number) == end->inode ? end->number : -1;
}

static void close_end(struct end *end)
{
    if (number_of(end) >= 0)
        close(end->number);
    *end = (struct end){-1, 0};
}

int generation_template_end(void)
{
    return number_of(&template_end);
}

int generation_server_end(void)
{
    return number_of(&server_end);
}

void generation_end(void)
{
    if (shared)
        munmap(shared, sizeof *shared);
    shared = NULL;
    /* A helper that the master has forked since may hold the socket for much longer. */
    shutdown(number_of(&server_end), SHUT_RDWR);
    close_end(&server_end);
    close_end(&template_end);
}

void generation_begin(void)
{
    /* The master never reads what its workers write here. */
    void *room =
        mmap(NULL, sizeof *shared, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return;
    madvise(room, sizeof *shared, MADV_DONTDUMP);
    shared = room;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
        server_end = (struct end){ends[0], inode_of(ends[0])};
        template_end = (struct end){ends[1], inode_of(ends[1])};
    }
}

static bool is_writable(void)
{
    return shared && mprotect(shared, sizeof *shared, PROT_READ | PROT_WRITE) == 0;
}

bool generation_claim(void)
{
    long long unclaimed = 0;
    return is_writable() &&
           __atomic_compare_exchange_n(&shared->claimed_ms, &unclaimed, monotonic_ms(), false,
                                       __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

void generation_publish(const struct store *baseline)
{
    memcpy(&shared->baseline, baseline,
           offsetof(struct store, ranges) + baseline->range_count * sizeof *baseline->ranges);
    memcpy(shared->baseline.bytes, baseline->bytes, baseline->pages_size + baseline->manifest_size);
    __atomic_store_n(&shared->published, true, __ATOMIC_RELEASE);
}

const struct store *generation_await(void)
{
    if (!is_writable())
        return NULL;
    while (!__atomic_load_n(&shared->published, __ATOMIC_ACQUIRE)) {
        if (monotonic_ms() > shared->claimed_ms + PUBLISH_MS)
            return NULL;
        usleep(POLL_MICROSECONDS);
    }
    return &shared->baseline;
}

const struct store *generation_baseline(void)
{
    return mprotect(shared, sizeof *shared, PROT_READ) == 0 ? &shared->baseline : NULL;
}

void generation_leave_to_worker(void)
{
    close_end(&template_end);
    /* It holds the keys: no CGI fork gets it. */
    if (shared)
        madvise(shared, sizeof *shared, MADV_DONTFORK);
}
