#include "secrets.h"

#include "range.h"

#include <string.h>
#include <sys/mman.h>

#define MAX_SECRETS 65536

/* Finds a list's values by their first bytes. Each number is a value's index plus one. */
struct chains {
    uint32_t first[1 << 12], next[MAX_SECRETS];
};

struct store {
    struct chains of_keys, of_guessable;
    ProtobufCBinaryData keys[MAX_SECRETS], guessable[MAX_SECRETS];
    struct range places[MAX_SECRETS];
    size_t place_count, used;
    uint8_t bytes[16 << 20];
};

static struct store *store;

struct secrets secrets;

static bool have_store(void)
{
    if (!store && (store = map_scratch(sizeof *store)))
        secrets = (struct secrets){{store->keys, 0}, {store->guessable, 0}};
    return store;
}

static enum hp_status add_to(struct value_list *list, const void *value, size_t size)
{
    if (!have_store())
        return HP_ERROR_SYSTEM;
    struct chains *chains = list == &secrets.keys ? &store->of_keys : &store->of_guessable;
    uint32_t start = 0;
    memcpy(&start, value, size < sizeof start ? size : sizeof start);
    uint32_t *first = &chains->first[start * 0x9e3779b1U >> 20];
    for (uint32_t each = *first; each; each = chains->next[each - 1])
        if (list->values[each - 1].len == size &&
            memcmp(list->values[each - 1].data, value, size) == 0)
            return HP_OK;
    if (list->count == MAX_SECRETS || size > sizeof store->bytes - store->used)
        return HP_ERROR_LIMIT;

    uint8_t *copy = memcpy(store->bytes + store->used, value, size);
    store->used += size;
    chains->next[list->count] = *first;
    list->values[list->count++] = (ProtobufCBinaryData){size, copy};
    *first = (uint32_t)list->count;
    return HP_OK;
}

enum hp_status secrets_add(const void *value, size_t size)
{
    if (!value || size < SECRET_MIN_BYTES || size > SECRET_MAX_BYTES)
        return HP_ERROR_USAGE;
    return add_to(&secrets.keys, value, size);
}

enum hp_status secrets_add_guessable(const void *value, size_t size)
{
    return add_to(&secrets.guessable, value, size);
}

enum hp_status secrets_add_place(void *start, size_t size)
{
    if (!have_store())
        return HP_ERROR_SYSTEM;
    if (store->place_count == MAX_SECRETS)
        return HP_ERROR_LIMIT;
    store->places[store->place_count++] = (struct range){(uintptr_t)start, (uintptr_t)start + size};
    return HP_OK;
}

void secrets_erase_places(void)
{
    for (size_t i = 0; store && i < store->place_count; i++)
        explicit_bzero((void *)store->places[i].start,
                       store->places[i].end - store->places[i].start);
}

void secrets_discard(void)
{
    if (store) {
        explicit_bzero(store->bytes, store->used);
        munmap(store, sizeof *store);
    }
    store = NULL;
    secrets = (struct secrets){0};
}
