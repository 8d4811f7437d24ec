#include "pieces.h"

#include "range.h"
#include "wire.pb-c.h"

#include <string.h>

#define PIECE_BYTES sizeof(uint64_t)
/* A run such as zero padding would match bytes that are no secret. */
#define MIN_DISTINCT_BYTES 5
/* Enough to unpack the largest manifest. */
#define UNPACKED_BYTES ((size_t)128 << 20)

struct slot {
    uint64_t piece;
    bool is_of_a_key;
};

/* The pieces that the bytes hold. They are few, and the keys may be thousands. */
struct table {
    struct slot *slots;
    size_t mask;
};

static uint64_t piece_at(const uint8_t *bytes)
{
    uint64_t piece;
    memcpy(&piece, bytes, sizeof piece);
    return piece;
}

/* The piece's slot, or the empty one where it belongs. */
static struct slot *slot_of(const struct table *table, uint64_t piece)
{
    size_t index = (piece * 0x9e3779b97f4a7c15U >> 32) & table->mask;
    while (table->slots[index].piece && table->slots[index].piece != piece)
        index = (index + 1) & table->mask;
    return &table->slots[index];
}

static bool looks_random(const uint8_t *piece)
{
    int distinct = 0;
    for (size_t i = 0; i < PIECE_BYTES; i++)
        distinct += !memchr(piece, piece[i], i);
    return distinct >= MIN_DISTINCT_BYTES;
}

static void mark_pieces(const struct table *table, const ProtobufCBinaryData *keys, size_t count)
{
    for (const ProtobufCBinaryData *key = keys; key < keys + count; key++) {
        for (size_t at = 0; at + PIECE_BYTES <= key->len; at++) {
            /* OpenSSL's numbers lie in memory in reverse. */
            uint64_t piece = piece_at(key->data + at), orders[] = {piece, __builtin_bswap64(piece)};
            for (size_t i = 0; i < 2; i++) {
                struct slot *slot = slot_of(table, orders[i]);
                if (slot->piece && looks_random(key->data + at))
                    slot->is_of_a_key = true;
            }
        }
    }
}

/* The sealing fork's own allocator is too small. */
static void *take(void *unused_start, size_t size)
{
    uint8_t **start = unused_start, *block = *start;
    *start += (size + 15) / 16 * 16;
    return block;
}

static void give_back(void *unused_start, void *block) {}

bool pieces_erase(uint8_t *bytes, size_t size, const uint8_t *manifest, size_t manifest_size)
{
    size_t slot_count = 1024;
    while (slot_count < 2 * size)
        slot_count *= 2;
    struct table table = {map_scratch(slot_count * sizeof *table.slots), slot_count - 1};
    uint8_t *unused_start = map_scratch(UNPACKED_BYTES);
    ProtobufCAllocator allocator = {take, give_back, &unused_start};
    const Hp__Manifest *secrets =
        unused_start ? hp__manifest__unpack(&allocator, manifest_size, manifest) : NULL;
    if (!table.slots || !secrets)
        return false;

    for (size_t at = 0; at + PIECE_BYTES <= size; at++)
        slot_of(&table, piece_at(bytes + at))->piece = piece_at(bytes + at);
    mark_pieces(&table, secrets->keys, secrets->n_keys);
    mark_pieces(&table, secrets->guessable, secrets->n_guessable);

    /* Pieces overlap, so a byte is zeroed only once no later piece can hold it. */
    for (size_t at = 0, erase_until = 0; at < size; at++) {
        if (at + PIECE_BYTES <= size && slot_of(&table, piece_at(bytes + at))->is_of_a_key)
            erase_until = at + PIECE_BYTES;
        if (at < erase_until)
            bytes[at] = 0;
    }
    return true;
}
