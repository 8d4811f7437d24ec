/* The key material that the controller is told to remove. */
#pragma once

#include "hp.h"

#include <protobuf-c/protobuf-c.h>

#define SECRET_MIN_BYTES 16
#define SECRET_MAX_BYTES 4096

struct value_list {
    ProtobufCBinaryData *values;
    size_t count;
};

/* As in the manifest. */
struct secrets {
    struct value_list keys, guessable;
};

/* Lies outside the heap, so that the baseline can be taken without it. */
extern struct secrets secrets;

enum hp_status secrets_add(const void *value, size_t size);
enum hp_status secrets_add_guessable(const void *value, size_t size);

/* Notes bytes for the sealing fork to erase. */
enum hp_status secrets_add_place(void *start, size_t size);
void secrets_erase_places(void);

/* Erases and unmaps the list. */
void secrets_discard(void);
