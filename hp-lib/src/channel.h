/* Messages to and from the controller. Only channel_await blocks. */
#pragma once

#include "wire.pb-c.h"

#include <stdbool.h>

/* The client's socket and its files. */
#define CHANNEL_MAX_DESCRIPTORS 65

/* A connection to a controller that runs as root, or -1. */
int channel_connect(void);

bool channel_send(int channel, const Hp__Request *request, const int *descriptors, size_t count);

/* These two allocate nothing. The second waits for one byte and any descriptor; -1 is none. */
bool channel_send_bytes(int channel, const void *bytes, size_t size, const int *descriptors,
                        size_t count);
int channel_await(int channel, int *descriptor);

/*
 * Reads one waiting message, which must come with exactly `count` descriptors. Free the result
 * with protobuf_c_message_free_unpacked. Null on any failure.
 */
void *channel_receive(int channel, const ProtobufCMessageDescriptor *type, int *descriptors,
                      size_t count);
