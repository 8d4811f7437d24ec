#include "channel.h"

#include "state.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_REPLY_BYTES 8192

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(CHANNEL_MAX_DESCRIPTORS * sizeof(int))];
};

int channel_connect(void)
{
    int channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (channel < 0)
        return -1;
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (connect(channel, (struct sockaddr *)&state.controller, sizeof state.controller) == 0 &&
        getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0)
        return channel;
    close(channel);
    return -1;
}

bool channel_send_bytes(int channel, const void *bytes, size_t size, const int *descriptors,
                        size_t count)
{
    struct iovec body = {(void *)bytes, size};
    union rights rights = {.space = {0}};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (count > 0) {
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(CMSG_DATA(&rights.header), descriptors, count * sizeof(int));
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }
    return sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

bool channel_send(int channel, const Hp__Request *request, const int *descriptors, size_t count)
{
    uint8_t *packed = malloc(hp__request__get_packed_size(request));
    bool sent = packed && channel_send_bytes(channel, packed, hp__request__pack(request, packed),
                                             descriptors, count);
    free(packed);
    return sent;
}

/* Returns the message's size, or 0 unless it came whole and with exactly `count` descriptors. */
static size_t receive_bytes(int channel, struct iovec body, int *descriptors, size_t count)
{
    union rights rights = {.space = {0}};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (count > 0) {
        message.msg_control = &rights;
        message.msg_controllen = CMSG_LEN(count * sizeof(int));
    }
    ssize_t size = recvmsg(channel, &message, MSG_DONTWAIT);
    if (size <= 0 || rights.header.cmsg_len != (count ? CMSG_LEN(count * sizeof(int)) : 0) ||
        message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        return 0;
    if (count > 0)
        memcpy(descriptors, CMSG_DATA(&rights.header), count * sizeof(int));
    return (size_t)size;
}

int channel_await(int channel, int *descriptor)
{
    unsigned char byte;
    union rights rights = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    if (poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, -1) <= 0 ||
        recvmsg(channel, &message, MSG_DONTWAIT) <= 0)
        return -1;
    *descriptor = -1;
    if (rights.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(descriptor, CMSG_DATA(&rights.header), sizeof(int));
    return byte;
}

void *channel_receive(int channel, const ProtobufCMessageDescriptor *type, int *descriptors,
                      size_t count)
{
    struct iovec body = {malloc(MAX_REPLY_BYTES), MAX_REPLY_BYTES};
    size_t size = body.iov_base ? receive_bytes(channel, body, descriptors, count) : 0;
    void *reply = size ? protobuf_c_message_unpack(type, NULL, size, body.iov_base) : NULL;
    free(body.iov_base);
    return reply;
}
