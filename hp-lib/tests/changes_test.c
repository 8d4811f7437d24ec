/* What a worker keeps in place of a baseline of its own. */
#include "changes.h"
#include "unit.h"
#include "wire.pb-c.h"

#include <string.h>

#define PAGE ((uintptr_t)0x100000)

static uint8_t key[] = "0123456789abcdefghijklmnopqrstuv";
static struct range the_page = {PAGE, PAGE + PAGE_BYTES};
static const struct range_list page_list = {&the_page, 1, 1}, no_pages = {NULL, 0, 0};
static struct store *own, *base;

static struct store *new_store(void)
{
    struct store *store = map_scratch(sizeof *store);
    Hp__Manifest manifest = HP__MANIFEST__INIT;
    manifest.keys = &(ProtobufCBinaryData){sizeof key - 1, key};
    manifest.n_keys = 1;
    store->pages_size = PAGE_BYTES;
    store->ranges[store->range_count++] = the_page;
    store->identity_size = hp__manifest__pack(&manifest, store->bytes + PAGE_BYTES);
    memcpy(store->bytes + 64, "password=of-the-first-worker", 29);
    return store;
}

static int two_equal_workers(void **unused)
{
    own = new_store();
    base = new_store();
    return 0;
}

TEST(a_changed_text_is_kept_whole_so_that_it_can_be_recognised)
{
    struct changes changes;
    assert_true(changes_find(&changes, own, base, &page_list, &page_list));
    assert_int_equal(changes.count, 0);

    own->bytes[64 + 17] = 'u';
    assert_true(changes_find(&changes, own, base, &page_list, &page_list));
    assert_int_equal(changes.count, 1);
    assert_int_equal(changes.ranges[0].start, PAGE + 64);
    assert_string_equal((const char *)changes.bytes, "password=of-the-furst-worker");
}

TEST(a_piece_of_a_key_is_zeroed_in_either_order)
{
    struct changes changes;
    memcpy(own->bytes + 512, "keep-3456789abc-keep-vutsrqpo-keep", 35);
    assert_true(changes_find(&changes, own, base, &page_list, &page_list));
    assert_memory_equal(changes.bytes, "keep-\0\0\0\0\0\0\0\0\0\0-keep-\0\0\0\0\0\0\0\0-keep", 35);
}

TEST(other_keys_or_a_change_that_cannot_be_applied_rule_out_sharing)
{
    struct changes changes;
    own->bytes[0] = 1;
    assert_false(changes_find(&changes, own, base, &page_list, &no_pages));
    assert_true(changes_find(&changes, own, base, &page_list, &page_list));
    own->bytes[PAGE_BYTES + own->identity_size - 1] ^= 1;
    assert_false(changes_find(&changes, own, base, &page_list, &page_list));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_changed_text_is_kept_whole_so_that_it_can_be_recognised,
                               two_equal_workers),
        cmocka_unit_test_setup(a_piece_of_a_key_is_zeroed_in_either_order, two_equal_workers),
        cmocka_unit_test_setup(other_keys_or_a_change_that_cannot_be_applied_rule_out_sharing,
                               two_equal_workers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
