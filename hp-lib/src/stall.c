#include "stall.h"

#include "process.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int overdue = -1;
static long long ends_ms;

void stall_begin(int channel)
{
    /* A controller that admits late then finds that nothing follows. */
    shutdown(channel, SHUT_WR);
    pthread_mutex_lock(&mutex);
    if (overdue >= 0)
        close(overdue);
    overdue = channel;
    ends_ms = monotonic_ms() + STALL_MS;
    pthread_mutex_unlock(&mutex);
}

bool stall_lasts(void)
{
    pthread_mutex_lock(&mutex);
    if (overdue >= 0 && (monotonic_ms() >= ends_ms || wait_readable(overdue, 0))) {
        close(overdue);
        overdue = -1;
    }
    bool lasts = overdue >= 0;
    pthread_mutex_unlock(&mutex);
    return lasts;
}
