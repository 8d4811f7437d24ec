#include "owners.h"

#include <sys/mman.h>

#define DIRECTORY_BYTES (LEAF_COUNT * sizeof(struct owner_leaf *))

struct owner_leaf **owner_leaves;
static struct owner_leaf *newest_leaf;

static bool add_directory(void)
{
    struct owner_leaf **absent = NULL, **fresh = map_scratch(DIRECTORY_BYTES);
    if (fresh && !__atomic_compare_exchange_n(&owner_leaves, &absent, fresh, false,
                                              __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        munmap(fresh, DIRECTORY_BYTES);
    return fresh != NULL;
}

static struct owner_leaf *add_leaf(uintptr_t address)
{
    if (!__atomic_load_n(&owner_leaves, __ATOMIC_ACQUIRE) && !add_directory())
        return NULL;

    struct owner_leaf *winner = NULL, *leaf = map_scratch(sizeof *leaf);
    if (!leaf)
        return NULL;
    leaf->base = address >> LEAF_SHIFT << LEAF_SHIFT;
    if (!__atomic_compare_exchange_n(&owner_leaves[(address >> LEAF_SHIFT) % LEAF_COUNT], &winner,
                                     leaf, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        munmap(leaf, sizeof *leaf);
        return winner;
    }
    leaf->next = __atomic_load_n(&newest_leaf, __ATOMIC_ACQUIRE);
    while (!__atomic_compare_exchange_n(&newest_leaf, &leaf->next, leaf, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
        continue;
    return leaf;
}

bool owners_set(const void *block, uint64_t owner, uint64_t facts)
{
    struct owner_leaf *leaf = owners_leaf((uintptr_t)block);
    if (!leaf && !(leaf = add_leaf((uintptr_t)block)))
        return false;
    owners_write(leaf, block, owner, facts);
    return true;
}

static const struct owner_leaf *lowest_leaf_from(uintptr_t address)
{
    const struct owner_leaf *lowest = NULL;
    for (const struct owner_leaf *leaf = newest_leaf; leaf; leaf = leaf->next)
        if (leaf->base >= address && (!lowest || leaf->base < lowest->base))
            lowest = leaf;
    return lowest;
}

bool owners_each(uint64_t owner, bool (*visit)(void *block, void *context), void *context)
{
    for (const struct owner_leaf *leaf = lowest_leaf_from(0); leaf;
         leaf = lowest_leaf_from(leaf->base + 1)) {
        for (size_t first = 0; first < SLOTS_PER_LEAF; first += SLOTS_PER_PAGE) {
            if (leaf->highest_owner[first / SLOTS_PER_PAGE] < owner)
                continue;
            for (size_t i = first; i < first + SLOTS_PER_PAGE; i++) {
                uint64_t slot = leaf->slots[i];
                if (slot >> SLOT_OWNER_SHIFT == owner &&
                    !visit(
                        (void *)(leaf->base + (i << SLOT_SHIFT) + (slot & SLOT_ADDRESS_BIT_4) * 16),
                        context))
                    return false;
            }
        }
    }
    return true;
}

void owners_discard(void)
{
    while (newest_leaf) {
        struct owner_leaf *leaf = newest_leaf;
        newest_leaf = leaf->next;
        munmap(leaf, sizeof *leaf);
    }
    if (owner_leaves)
        munmap(owner_leaves, DIRECTORY_BYTES);
    owner_leaves = NULL;
}
