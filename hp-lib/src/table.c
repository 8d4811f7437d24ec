#include "table.h"

#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct tables tables;

struct mapping {
    const struct table *table;
    size_t size;
    ino_t inode;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the two below */
/* The old one stays mapped until no thread reads any. */
static struct mapping current, old;

/* Returns -1 unless root has written the file, and a controller holds its lock. */
static int open_live(struct stat *facts)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s.traps-%s", state.controller.sun_path,
                   state.lender->server);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0 || (fstat(file, facts) == 0 && facts->st_uid == 0 &&
                     flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK))
        return file;
    close(file);
    return -1;
}

static bool is_whole(const struct table *table, size_t size)
{
    uint32_t sum = 0;
    for (uint32_t place = 0; place < size / sizeof sum; place++)
        sum += *table_at(table, place);
    return size >= sizeof *table && table->magic == TABLE_MAGIC && sum == 0;
}

/* A damaged file gives no table, but keeps its inode, so that it is read only once. */
static struct mapping map(int file, const struct stat *facts)
{
    const size_t size = (size_t)facts->st_size;
    struct table *table = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (table == MAP_FAILED)
        return (struct mapping){0};
    if (is_whole(table, size))
        return (struct mapping){table, size, facts->st_ino};
    munmap(table, size);
    return (struct mapping){.inode = facts->st_ino};
}

static bool drop_old(void)
{
    if (old.table && __atomic_load_n(&tables.readers, __ATOMIC_SEQ_CST) == 0) {
        munmap((void *)old.table, old.size);
        old.table = NULL;
    }
    return !old.table;
}

static void replace(struct mapping next)
{
    static const uint8_t none[sizeof tables.header_starts];
    old = current;
    current = next;
    memcpy(tables.header_starts, next.table ? next.table->header_starts : none, sizeof none);
    __atomic_store_n(&tables.current, next.table, __ATOMIC_SEQ_CST);
    drop_old();
}

static void take_up_live(void)
{
    struct stat facts;
    const int file = open_live(&facts);
    if (drop_old() && current.inode != (file < 0 ? 0 : facts.st_ino))
        replace(file < 0 ? (struct mapping){0} : map(file, &facts));
    if (file >= 0)
        close(file);
}

void table_look(void)
{
    const int saved_errno = errno;
    const time_t began = time(NULL);
    if (state.lender && !state.decoy) {
        pthread_mutex_lock(&mutex);
        take_up_live();
        pthread_mutex_unlock(&mutex);
    }
    /* This comes last, or other threads would meanwhile let requests past the traps. */
    __atomic_store_n(&tables.looked_at, began, __ATOMIC_RELEASE);
    errno = saved_errno;
}
