/*
 * The server's traps, as the controller has compiled them into SOCKET.traps-SERVER. All workers map
 * that one file. It is 32-bit words, and each place in it is the index of a word. A text there ends
 * with a NUL, and a list begins with its length. Place 0 stands for an empty list.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* A later layout has another. */
#define TABLE_MAGIC 0x31707274
#define TABLE_MAX_HEADERS 4

/* A hit is a rule's number times SLOT_COUNT, plus the slot of the condition that is met. */
enum { SLOT_PATH, SLOT_RAW_PATH, SLOT_QUERY, SLOT_FIRST_HEADER };
#define SLOT_COUNT 8

/*
 * One automaton has all the patterns for one part of a request. A state is a place, with the next
 * state for each class of byte. The two words before it lead to lists of hits: those that hold
 * whatever follows, and those that hold if the text ends here.
 */
enum { HITS_NOW = -1, HITS_AT_END = -2 };

struct automaton {
    uint8_t classes[256];
    /* The dead state leads to no hit. Those after it, and no others, have hits now. */
    uint32_t start, dead;
};

/* One [[match]] of a trap. Of several that match, the first counts. */
struct rule {
    uint32_t trap_id, place;
    /* A text such as " GET HEAD ", and a bit for each slot that needs a hit. */
    uint32_t methods, slots;
    /* Texts. An empty one stands for any header. */
    uint32_t header_names[TABLE_MAX_HEADERS];
    uint32_t by_path, answers;
};

/* The first site stands for every name that no other has. `off` lists trap_ids. */
struct site {
    uint32_t name, answers_all, off;
};

struct table {
    /* The checksum makes all the words add up to zero. */
    uint32_t magic, checksum;
    uint64_t token_salt;
    uint32_t rules, rule_count, sites, site_count;
    /* Whether a header's value that begins with this byte can lead to a hit. */
    uint8_t header_starts[256];
    struct automaton path, raw_path, query, header;
};

extern struct tables {
    const struct table *current;
    int readers;
    time_t looked_at;
    /* A copy, which outlasts its table. */
    uint8_t header_starts[256];
} tables;

/* Takes up a new table, or drops one that no controller stands behind. */
void table_look(void);

/* Returns the table or null. Either way, call table_give_back soon. */
static inline const struct table *table_take(void)
{
    if (__builtin_expect(time(NULL) != __atomic_load_n(&tables.looked_at, __ATOMIC_RELAXED), 0))
        table_look();
    __atomic_fetch_add(&tables.readers, 1, __ATOMIC_SEQ_CST);
    return __atomic_load_n(&tables.current, __ATOMIC_SEQ_CST);
}

static inline void table_give_back(void)
{
    __atomic_fetch_sub(&tables.readers, 1, __ATOMIC_RELEASE);
}

static inline const uint32_t *table_at(const struct table *table, uint32_t place)
{
    return (const uint32_t *)table + place;
}

static inline const char *table_text(const struct table *table, uint32_t place)
{
    return (const char *)table_at(table, place);
}
