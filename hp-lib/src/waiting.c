#include "waiting.h"

#include <errno.h>
#include <poll.h>
#include <time.h>

long long monotonic_ms(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

bool wait_readable(int descriptor, int timeout_ms)
{
    struct pollfd watched = {.fd = descriptor, .events = POLLIN};
    long long deadline = monotonic_ms() + timeout_ms;
    int ready;
    while ((ready = poll(&watched, 1, timeout_ms)) < 0 && errno == EINTR) {
        timeout_ms = (int)(deadline - monotonic_ms());
        if (timeout_ms < 0)
            timeout_ms = 0;
    }
    return ready > 0;
}
