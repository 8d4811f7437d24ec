#include "heap.h"
#include "keep.h"
#include "maps.h"
#include "owned.h"
#include "unit.h"

#include <sys/mman.h>

static void **block_of(uint64_t owner, size_t size)
{
    heap_phase = HEAP_SERVING;
    heap_session = owner;
    return heap_allocate(0, size);
}

/* With no adapter, a session owns all that it has made. */
static bool build(struct range_list *keep, uint64_t owner, const struct range *root)
{
    struct range_list owned;
    *keep = (struct range_list){0};
    return owned_list(&owned, &(struct hp_session){owner, 0}) &&
           keep_list_build(keep, &owned, root, 1);
}

static bool kept(const struct range_list *keep, const void *pointer)
{
    size_t index = range_list_search(keep, (uintptr_t)pointer);
    return index < keep->count && keep->items[index].start <= (uintptr_t)pointer;
}

TEST(a_block_must_be_both_owned_and_reached_through_owned_blocks)
{
    enum { ATTACKER = 10, VICTIM };
    void **first = block_of(ATTACKER, 64), **victims = block_of(VICTIM, 64);
    void **large = block_of(ATTACKER, 1 << 20), **behind_victim = block_of(ATTACKER, 64);
    void **unreached = block_of(ATTACKER, 64), **freed = block_of(ATTACKER, 64);
    first[0] = victims;
    first[1] = large + 1000;
    first[2] = freed;
    large[5000] = first;
    victims[0] = behind_victim;
    heap_free(freed);

    void *root = first;
    struct range roots[] = {{(uintptr_t)&root, (uintptr_t)(&root + 1)}};
    struct range_list keep;
    assert_true(build(&keep, ATTACKER, roots));
    assert_true(kept(&keep, &root) && kept(&keep, first) && kept(&keep, first - 1));
    assert_true(kept(&keep, large) && kept(&keep, large + (1 << 17) - 1));
    assert_false(kept(&keep, victims) || kept(&keep, victims + 7));
    assert_false(kept(&keep, behind_victim) || kept(&keep, unreached) || kept(&keep, freed));
}

TEST(blocks_are_found_beside_those_of_earlier_and_later_clients)
{
    enum { FIRST = 30, CLIENTS = 3 };
    static const int turns[CLIENTS] = {1, 2, 0};
    void *blocks[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        blocks[turns[i]] = block_of(FIRST + (uint64_t)turns[i], 24);
    heap_free(block_of(FIRST, 24));

    struct range roots[] = {{(uintptr_t)blocks, (uintptr_t)(blocks + CLIENTS)}};
    for (int client = 0; client < CLIENTS; client++) {
        struct range_list keep;
        assert_true(build(&keep, (uint64_t)(FIRST + client), roots));
        for (int i = 0; i < CLIENTS; i++)
            assert_int_equal(kept(&keep, blocks[i]), i == client);
    }
}

TEST(a_list_too_long_for_one_message_is_refused)
{
    void *head = NULL;
    for (int i = 0; i <= KEEP_MAX_RANGES; i++) {
        void **link = block_of(20, 2000);
        *link = head;
        head = link;
        block_of(21, 2000);
    }
    struct range roots[] = {{(uintptr_t)&head, (uintptr_t)(&head + 1)}};
    struct range_list keep;
    assert_false(build(&keep, 20, roots));
}

TEST(ranges_that_touch_or_overlap_are_joined)
{
    struct range items[] = {{50, 60}, {10, 20}, {20, 25}, {12, 14}, {55, 70}};
    struct range_list list = {items, 5, 5};
    assert_false(range_list_add(&list, 1, 2));
    range_list_merge(&list);
    assert_int_equal(list.count, 2);
    assert_memory_equal(items, ((struct range[]){{10, 25}, {50, 70}}), 2 * sizeof *items);
}

TEST(mappings_are_told_apart)
{
    static const struct {
        const char *line;
        enum mapping_kind kind;
    } cases[] = {
        {"1000-2000 rw-p 00000000 00:00 0 ", MAPPING_ANONYMOUS},
        {"1000-2000 rw-p 00000000 00:00 0      [heap]", MAPPING_ANONYMOUS},
        {"1000-2000 rw-p 00000000 00:00 0      [stack]", MAPPING_STACK},
        {"1000-2000 r-xp 00000000 00:00 0      [vdso]", MAPPING_KERNEL},
        {"1000-2000 r--p 00001000 fe:00 77     /srv/a [stack] (deleted)", MAPPING_FILE},
        {"1000-2000 rw-s 00000000 00:01 9      /dev/zero (deleted)", MAPPING_SHARED},
    };
    struct mapping mapping;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_true(mapping_parse(cases[i].line, &mapping));
        assert_int_equal(mapping.kind, cases[i].kind);
    }
    assert_true(mapping.start == 0x1000 && mapping.end == 0x2000 && mapping.inode == 9);
    assert_int_equal(mapping.protection, PROT_READ | PROT_WRITE);
    assert_false(mapping_parse("", &mapping) || mapping_parse("1000-2000 rw", &mapping));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_must_be_both_owned_and_reached_through_owned_blocks),
        cmocka_unit_test(blocks_are_found_beside_those_of_earlier_and_later_clients),
        cmocka_unit_test(a_list_too_long_for_one_message_is_refused),
        cmocka_unit_test(ranges_that_touch_or_overlap_are_joined),
        cmocka_unit_test(mappings_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
