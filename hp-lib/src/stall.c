#include "stall.h"

#include "state.h"
#include "waiting.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the three below */
static int overdue = -1;
/* When the latest slow wait ended, and when the worker will have made up for them all. */
static long long charged_ms, rested_ms;

/* Threads that wait together lose the same time, which counts once. */
static void charge(long long waited_ms)
{
    long long now = monotonic_ms();
    if (waited_ms > now - charged_ms)
        waited_ms = now - charged_ms;
    charged_ms = now;
    rested_ms = (rested_ms > now ? rested_ms : now) + waited_ms * STALL_REST_PER_WAIT;
}

void stall_note_timeout(int channel)
{
    /* A controller that admits late then finds that nothing follows. */
    shutdown(channel, SHUT_WR);
    pthread_mutex_lock(&mutex);
    charge(state.timeout_ms);
    if (overdue >= 0)
        close(overdue);
    overdue = channel;
    pthread_mutex_unlock(&mutex);
}

void stall_note_verdict(long long waited_ms)
{
    if (waited_ms < STALL_SLOW_MS)
        return;
    pthread_mutex_lock(&mutex);
    charge(waited_ms);
    pthread_mutex_unlock(&mutex);
}

bool stall_lasts(void)
{
    pthread_mutex_lock(&mutex);
    if (overdue >= 0 && wait_readable(overdue, 0)) {
        close(overdue);
        overdue = -1;
    }
    long long credit_ms = overdue >= 0 ? 0 : state.timeout_ms * STALL_TIMEOUTS_OF_CREDIT;
    bool lasts = rested_ms - monotonic_ms() > credit_ms * STALL_REST_PER_WAIT;
    pthread_mutex_unlock(&mutex);
    return lasts;
}
