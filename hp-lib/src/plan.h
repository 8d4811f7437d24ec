/* What an adapter has said about the connection to move. */
#pragma once

#include "channel.h"
#include "descriptors.h"
#include "hp.h"
#include "range.h"

#define PLAN_MAX_RANGES 16

struct hp_plan {
    const char *obstacle;
    const struct hp_session *session;
    void *tls, *saved;
    const struct sockaddr *claimed, *source;
    ProtobufCBinaryData site, request;

    /* The client's socket comes first, and has no path. */
    struct descriptor descriptors[CHANNEL_MAX_DESCRIPTORS];
    const char *paths[CHANNEL_MAX_DESCRIPTORS];
    size_t descriptor_count;

    /* With room for the stack. */
    struct range ranges[PLAN_MAX_RANGES + 1];
    size_t range_count;
};

void plan_init(struct hp_plan *plan);
