/* A template applies what a worker's child has written. */
#include "difference.h"
#include "state.h"
#include "unit.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* More than one system call takes. */
#define KEPT_COUNT 1300

static const struct range_list nothing_mapped = {NULL, 0, 0};
static char *pages;
static int handoff;

/* Of four pages: a change in the first, kept bytes in the second, and nothing in the rest. */
static int sent_difference(void)
{
    static uint8_t bytes[KEPT_COUNT];
    pages = map_scratch(4 * PAGE_BYTES);
    const uintptr_t start = (uintptr_t)pages;
    struct range change = {start + 8, start + 16};
    state.changes = (struct changes){&change, 1, (const uint8_t *)"changed", 8};
    struct capture capture = {&handoff, .bytes = memset(bytes, 'k', KEPT_COUNT),
                              .size = KEPT_COUNT};
    assert_true(range_list_init(&capture.mappings, 1));
    assert_true(range_list_init(&capture.kept, KEPT_COUNT));
    range_list_add(&capture.mappings, start, start + 4 * PAGE_BYTES);
    for (uintptr_t i = 0; i < KEPT_COUNT; i++)
        range_list_add(&capture.kept, start + PAGE_BYTES + 2 * i, start + PAGE_BYTES + 2 * i + 1);

    int ends[2], file = memfd_create("difference", 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_true(difference_send(ends[0], file, &capture));
    state.changes = (struct changes){0};
    return file;
}

TEST(missing_pages_are_mapped_and_those_of_the_baseline_stay)
{
    int file = sent_difference();
    memcpy(pages, "base", 5);
    mprotect(pages, PAGE_BYTES, PROT_READ);
    munmap(pages + PAGE_BYTES, 2 * PAGE_BYTES);

    assert_ptr_equal(difference_apply(file, &nothing_mapped), &handoff);
    assert_string_equal(pages, "base");
    assert_string_equal(pages + 8, "changed");
    for (size_t i = 0; i < 2 * PAGE_BYTES; i++)
        assert_int_equal(pages[PAGE_BYTES + i], i % 2 == 0 && i / 2 < KEPT_COUNT ? 'k' : 0);
}

TEST(one_that_is_cut_short_is_refused)
{
    int file = sent_difference();
    const off_t sizes[] = {lseek(file, 0, SEEK_END) - 1, 100, 8};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        assert_int_equal(ftruncate(file, sizes[i]), 0);
        assert_null(difference_apply(file, &nothing_mapped));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_pages_are_mapped_and_those_of_the_baseline_stay),
        cmocka_unit_test(one_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
