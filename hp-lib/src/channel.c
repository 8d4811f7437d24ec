#include "channel.h"

#include "state.h"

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

bool channel_send(int channel, const Hp__Request *request, const int *descriptors, size_t count)
{
    struct iovec body = {.iov_base = malloc(hp__request__get_packed_size(request))};
    if (!body.iov_base)
        return false;
    body.iov_len = hp__request__pack(request, body.iov_base);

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
    bool sent = sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    free(body.iov_base);
    return sent;
}

void *channel_receive(int channel, const ProtobufCMessageDescriptor *type, int *descriptors,
                      size_t count)
{
    struct iovec body = {malloc(MAX_REPLY_BYTES), MAX_REPLY_BYTES};
    union rights rights = {.space = {0}};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (count > 0) {
        message.msg_control = &rights;
        message.msg_controllen = CMSG_LEN(count * sizeof(int));
    }
    ssize_t size = body.iov_base ? recvmsg(channel, &message, MSG_DONTWAIT) : -1;

    bool whole = size > 0 && rights.header.cmsg_len == (count ? CMSG_LEN(count * sizeof(int)) : 0);
    void *reply = NULL;
    if (whole && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        reply = protobuf_c_message_unpack(type, NULL, (size_t)size, body.iov_base);
    if (reply && count > 0)
        memcpy(descriptors, CMSG_DATA(&rights.header), count * sizeof(int));
    free(body.iov_base);
    return reply;
}
