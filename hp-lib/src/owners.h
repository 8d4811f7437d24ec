/*
 * Who made each live malloc block, and whether it is claimed. The table lies apart from the heap,
 * so an overrun cannot change an owner. glibc's blocks start at least 32 bytes apart, which gives
 * each a slot of its own: threads need no lock.
 */
#pragma once

#include "range.h"

enum {
    OWNER_NONE,    /* not a live block */
    OWNER_NOBODY,  /* made after the seal, for no session */
    OWNER_STARTUP, /* part of the baseline */
    OWNER_RETIRED, /* freed, but kept from glibc: part of the baseline, or a spare */
    OWNER_FIRST_SESSION,
};

#define SLOT_SHIFT 5
#define LEAF_SHIFT 26
#define SLOTS_PER_LEAF ((size_t)1 << (LEAF_SHIFT - SLOT_SHIFT))
#define SLOTS_PER_PAGE (PAGE_BYTES / sizeof(uint64_t))
#define LEAF_COUNT ((size_t)1 << (47 - LEAF_SHIFT))

/* A slot holds the owner, then these. Only a block that may become a spare has its size there. */
enum { SLOT_ADDRESS_BIT_4 = 1, SLOT_CLAIMED = 2, SLOT_SIZE = 0xfff8, SLOT_OWNER_SHIFT = 16 };

/* Covers 64 MiB of addresses. */
struct owner_leaf {
    uint64_t slots[SLOTS_PER_LEAF];
    /* Owners are numbered as they come, so a new client's search passes over older ones' pages. */
    uint64_t highest_owner[SLOTS_PER_LEAF / SLOTS_PER_PAGE];
    uintptr_t base;
    struct owner_leaf *next;
};

extern __attribute__((visibility("hidden"))) struct owner_leaf **owner_leaves;

static inline struct owner_leaf *owners_leaf(uintptr_t address)
{
    struct owner_leaf **leaves = __atomic_load_n(&owner_leaves, __ATOMIC_ACQUIRE);
    if (!leaves)
        return NULL;
    return __atomic_load_n(&leaves[(address >> LEAF_SHIFT) % LEAF_COUNT], __ATOMIC_ACQUIRE);
}

static inline size_t owners_index(uintptr_t address)
{
    return (address >> SLOT_SHIFT) % SLOTS_PER_LEAF;
}

static inline uint64_t owners_slot(const void *block)
{
    struct owner_leaf *leaf = owners_leaf((uintptr_t)block);
    return leaf ? leaf->slots[owners_index((uintptr_t)block)] : 0;
}

static inline uint64_t owners_get(const void *block)
{
    return owners_slot(block) >> SLOT_OWNER_SHIFT;
}

static inline bool owners_claimed(const void *block)
{
    return owners_slot(block) & SLOT_CLAIMED;
}

/* `facts` are a size and SLOT_CLAIMED. */
static inline void owners_write(struct owner_leaf *leaf, const void *block, uint64_t owner,
                                uint64_t facts)
{
    size_t index = owners_index((uintptr_t)block);
    leaf->slots[index] =
        owner << SLOT_OWNER_SHIFT | facts | ((uintptr_t)block >> 4 & SLOT_ADDRESS_BIT_4);
    uint64_t *highest = &leaf->highest_owner[index / SLOTS_PER_PAGE];
    uint64_t seen = __atomic_load_n(highest, __ATOMIC_RELAXED);
    while (seen < owner && !__atomic_compare_exchange_n(highest, &seen, owner, true,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

/* Fails only when the table cannot grow. */
bool owners_set(const void *block, uint64_t owner, uint64_t facts);

/* Calls `visit` for each block of `owner`, ascending, until it returns false. */
bool owners_each(uint64_t owner, bool (*visit)(void *block, void *context), void *context);

/* Unmaps the table. For forks, which must not carry it into an image. */
void owners_discard(void);
