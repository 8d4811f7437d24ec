#include "report.h"

#include <errno.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

static uint64_t unsent;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the three below */
static int bulk = -1, loans = -1;
static int full_channels;

static void add_unsent(uint64_t count)
{
    __atomic_fetch_add(&unsent, count, __ATOMIC_RELAXED);
}

int report_connect(void)
{
    int channel = channel_connect();
    if (channel < 0 && errno == EAGAIN)
        add_unsent(1);
    return channel;
}

static bool send_with(int channel, Hp__Request *request, const int *descriptors, size_t count)
{
    request->ask->unsent = __atomic_exchange_n(&unsent, 0, __ATOMIC_RELAXED);
    if (channel_send(channel, request, descriptors, count))
        return true;
    add_unsent(request->ask->unsent);
    return false;
}

bool report_send(int channel, Hp__Request *request)
{
    return send_with(channel, request, NULL, 0);
}

void report_alone(Hp__Request *request)
{
    int channel = report_connect();
    if (channel >= 0) {
        report_send(channel, request);
        close(channel);
    }
}

static bool is_drained(int channel)
{
    int queued;
    return ioctl(channel, SIOCOUTQ, &queued) == 0 && queued == 0;
}

static void send_in_bulk(Hp__Request *request)
{
    if (bulk >= 0) {
        if (full_channels > 0 && is_drained(bulk))
            full_channels = 0;
        if (report_send(bulk, request))
            return;
        bool full = errno == EAGAIN;
        if (full && full_channels == REPORT_MAX_FULL_CHANNELS) {
            add_unsent(1);
            return;
        }
        full_channels += full;
        close(bulk);
    }
    bulk = report_connect();
    if (bulk >= 0)
        report_send(bulk, request);
}

void report_in_bulk(Hp__Request *request)
{
    pthread_mutex_lock(&mutex);
    send_in_bulk(request);
    pthread_mutex_unlock(&mutex);
}

bool report_loan(Hp__Request *request, const int descriptors[2])
{
    pthread_mutex_lock(&mutex);
    bool sent = loans >= 0 && send_with(loans, request, descriptors, 2);
    if (!sent && loans >= 0 && errno == EAGAIN) {
        add_unsent(1);
    } else if (!sent) {
        if (loans >= 0)
            close(loans);
        loans = report_connect();
        sent = loans >= 0 && send_with(loans, request, descriptors, 2);
    }
    pthread_mutex_unlock(&mutex);
    return sent;
}
