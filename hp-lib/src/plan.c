#include "plan.h"

#include <errno.h>
#include <linux/tls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#define MAX_SITE_BYTES 255
#define MAX_REQUEST_BYTES 2048

void plan_init(struct hp_plan *plan)
{
    *plan = (struct hp_plan){.descriptors[0].number = -1, .descriptor_count = 1};
}

void hp_plan_refuse(struct hp_plan *plan, const char *reason)
{
    if (!plan->obstacle)
        plan->obstacle = reason;
}

/* OpenSSL may attach the kernel's TLS layer and never give it keys. It then passes bytes through.
 */
static bool lacks_kernel_keys(int socket, int direction)
{
    struct tls_crypto_info cipher;
    socklen_t size = sizeof cipher;
    return getsockopt(socket, SOL_TLS, direction, &cipher, &size) != 0 && errno == EBUSY;
}

void hp_plan_client(struct hp_plan *plan, int socket, void *tls, const struct sockaddr *address)
{
    plan->tls = tls;
    plan->claimed = address;

    char upper_layer[16];
    socklen_t size = sizeof upper_layer;
    if (!descriptor_describe(socket, &plan->descriptors[0]) ||
        getsockopt(socket, IPPROTO_TCP, TCP_ULP, upper_layer, &size) != 0)
        hp_plan_refuse(plan, "the connection is not TCP");
    else if (size > 0 && !(lacks_kernel_keys(socket, TLS_TX) && lacks_kernel_keys(socket, TLS_RX)))
        hp_plan_refuse(plan, "kernel TLS holds the connection's state");
}

void hp_plan_source(struct hp_plan *plan, const struct sockaddr *address)
{
    plan->source = address;
}

void hp_plan_session(struct hp_plan *plan, const struct hp_session *session)
{
    plan->session = session;
}

void hp_plan_describe(struct hp_plan *plan, const char *site, size_t site_length,
                      const char *request, size_t request_length)
{
    plan->site.data = (uint8_t *)site;
    plan->site.len = site_length < MAX_SITE_BYTES ? site_length : MAX_SITE_BYTES;
    plan->request.data = (uint8_t *)request;
    plan->request.len = request_length < MAX_REQUEST_BYTES ? request_length : MAX_REQUEST_BYTES;
}

void hp_plan_keep(struct hp_plan *plan, const void *start, size_t size)
{
    if (plan->range_count == PLAN_MAX_RANGES)
        hp_plan_refuse(plan, "the adapter keeps more than 16 ranges");
    else if (size > 0)
        plan->ranges[plan->range_count++] =
            (struct range){(uintptr_t)start, (uintptr_t)start + size};
}

void hp_plan_file(struct hp_plan *plan, int descriptor, const char *path)
{
    for (size_t i = 1; i < plan->descriptor_count; i++)
        if (plan->descriptors[i].number == descriptor)
            return;
    if (plan->descriptor_count == CHANNEL_MAX_DESCRIPTORS)
        hp_plan_refuse(plan, "the connection has more than 64 open files");
    else if (!descriptor_describe(descriptor, &plan->descriptors[plan->descriptor_count]))
        hp_plan_refuse(plan, "one of the connection's files is not open");
    else
        plan->paths[plan->descriptor_count++] = path;
}

void hp_plan_save(struct hp_plan *plan, void *saved)
{
    plan->saved = saved;
}
