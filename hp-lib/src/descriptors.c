#include "descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct remembered {
    int number;
    bool is_log;
};

static struct remembered *remembered;
static size_t remembered_count;

bool descriptor_describe(int number, struct descriptor *description)
{
    *description = (struct descriptor){number, fcntl(number, F_GETFL), fcntl(number, F_GETFD)};
    return description->status_flags >= 0;
}

/* Log files and pipes are open for writing alone, and syslog takes datagrams. */
static bool may_be_log(int number)
{
    int type;
    socklen_t size = sizeof type;
    if (getsockopt(number, SOL_SOCKET, SO_TYPE, &type, &size) == 0)
        return type == SOCK_DGRAM;
    int flags = fcntl(number, F_GETFL);
    return (flags & O_ACCMODE) == O_WRONLY || flags & O_APPEND;
}

bool descriptor_was_log(int number)
{
    for (size_t i = 0; i < remembered_count; i++)
        if (remembered[i].number == number)
            return remembered[i].is_log;
    return false;
}

bool descriptors_remember(void)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return false;
    struct dirent *entry;
    while ((entry = readdir(listing))) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] == '.' || number == dirfd(listing))
            continue;
        struct remembered *grown = realloc(remembered, (remembered_count + 1) * sizeof *grown);
        if (!grown)
            break;
        remembered = grown;
        remembered[remembered_count++] = (struct remembered){number, may_be_log(number)};
    }
    closedir(listing);
    return entry == NULL;
}

int descriptors_first_unused(void)
{
    int number = STDERR_FILENO + 1;
    for (size_t i = 0; i < remembered_count; i++)
        number = remembered[i].number >= number ? remembered[i].number + 1 : number;
    return number;
}

/* Moves a descriptor to `floor` or above, out of the way of the numbers about to be filled. */
static int lift(int descriptor, int floor)
{
    int lifted = fcntl(descriptor, F_DUPFD, floor);
    close(descriptor);
    return lifted;
}

bool descriptors_restore(int *received, const struct descriptor *wanted, size_t count)
{
    int floor = descriptors_first_unused();
    for (size_t i = 0; i < count; i++)
        floor = wanted[i].number >= floor ? wanted[i].number + 1 : floor;
    for (size_t i = 0; i < count; i++)
        received[i] = lift(received[i], floor);

    int null = lift(open("/dev/null", O_RDWR), floor);
    for (size_t i = 0; i < remembered_count; i++)
        if (dup3(null, remembered[i].number, remembered[i].number > STDERR_FILENO ? O_CLOEXEC : 0) <
            0)
            return false;
    for (size_t i = 0; i < count; i++) {
        int number = wanted[i].number;
        if (dup2(received[i], number) < 0 || fcntl(number, F_SETFL, wanted[i].status_flags) < 0 ||
            fcntl(number, F_SETFD, wanted[i].descriptor_flags) < 0)
            return false;
    }
    return close_range((unsigned)floor, ~0U, 0) == 0;
}

void descriptors_close_all_but(const int *kept, size_t count)
{
    for (unsigned from = 0, next = 0; next != ~0U; from = next + 1) {
        next = ~0U;
        for (size_t i = 0; i < count; i++)
            if ((unsigned)kept[i] >= from && (unsigned)kept[i] < next)
                next = (unsigned)kept[i];
        if (next > from)
            close_range(from, next - 1, 0);
    }
}

int descriptor_dead_socket(void)
{
    int dead = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* This reports ENOTCONN, and takes effect all the same. */
    if (dead >= 0)
        shutdown(dead, SHUT_RDWR);
    return dead;
}
