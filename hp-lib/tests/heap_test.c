#include "arena.h"
#include "heap.h"
#include "owners.h"
#include "unit.h"
#include "zero.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ALICE = OWNER_FIRST_SESSION, BOB };

static int serving(void **unused)
{
    heap_phase = HEAP_SERVING;
    heap_session = 0;
    return 0;
}

static bool all_zero(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

TEST(a_reused_block_is_zero_to_its_last_byte)
{
    for (size_t size = 1; size < 400000; size = size * 3 + 1) {
        char *first = heap_allocate(0, size);
        memset(first, 'x', heap_block_size(first));
        heap_free(first);
        char *second = heap_allocate(0, size);
        assert_true(heap_block_size(second) >= size);
        assert_true(all_zero(second, heap_block_size(second)));
        heap_free(second);
    }
}

TEST(zeroing_covers_exactly_its_bytes_at_every_size_and_alignment)
{
    static char room[2200];
    for (size_t size = 1; size < 2100; size++) {
        for (size_t at = 1; at <= 32; at++) {
            memset(room, 'x', sizeof room);
            zero_bytes(room + at, size);
            assert_true(room[at - 1] == 'x' && all_zero(room + at, size) && room[at + size] == 'x');
        }
    }
}

TEST(a_spare_is_nobodys_and_its_next_owner_inherits_no_claim)
{
    heap_session = ALICE;
    char *first = heap_allocate(0, 4096);
    heap_claim(first);
    heap_free(first);
    assert_int_equal(owners_get(first), OWNER_RETIRED);

    heap_session = BOB;
    assert_ptr_equal(heap_allocate(0, 4096), first);
    assert_int_equal(owners_get(first), BOB);
    assert_false(owners_claimed(first));
}

enum { FREED_COUNT = 20 };

static size_t count_spares(void **blocks)
{
    size_t count = 0;
    for (size_t i = 0; i < FREED_COUNT; i++)
        count += owners_get(blocks[i]) == OWNER_RETIRED;
    return count;
}

static void *free_large_blocks(void *list)
{
    void **blocks = list;
    for (size_t i = 0; i < FREED_COUNT; i++)
        blocks[i] = heap_allocate(0, 30000);
    for (size_t i = 0; i < FREED_COUNT; i++)
        heap_free(blocks[i]);
    return (void *)count_spares(blocks);
}

TEST(a_thread_keeps_few_spares_and_none_after_its_end)
{
    void *blocks[FREED_COUNT], *kept;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, free_large_blocks, blocks), 0);
    pthread_join(thread, &kept);
    assert_in_range((uintptr_t)kept, 1, 4);
    assert_int_equal(count_spares(blocks), 0);
}

TEST(glibc_still_sees_a_header_that_an_overrun_has_changed)
{
    pid_t child = fork();
    if (child == 0) {
        close(STDERR_FILENO);
        (void)signal(SIGABRT, SIG_DFL);
        char *block = heap_allocate(0, 40);
        memset(block - HEAP_HEADER_BYTES, 0, HEAP_HEADER_BYTES);
        heap_free(block);
        _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

TEST(a_block_keeps_its_owner_and_content_when_it_grows)
{
    heap_session = ALICE;
    char *block = memcpy(heap_allocate(0, 6), "alice", 6);
    heap_session = BOB;
    char *grown = heap_resize(block, 5000);
    assert_int_equal(owners_get(grown), ALICE);
    assert_int_equal(owners_get(block), OWNER_RETIRED);
    assert_string_equal(grown, "alice");
    assert_true(all_zero(grown + 6, 4994));
    assert_null(heap_resize(grown, SIZE_MAX));
    assert_int_equal(owners_get(grown), ALICE);
}

TEST(only_live_blocks_outside_the_baseline_change_hands)
{
    heap_phase = HEAP_STARTUP;
    void *startup = heap_allocate(0, 64);
    heap_phase = HEAP_SERVING;
    heap_session = ALICE;
    char *pool = heap_allocate(0, 256), *part = heap_allocate(0, 10);

    heap_inherit(part, startup);
    assert_int_equal(owners_get(part), OWNER_NOBODY);
    heap_inherit(part, pool);
    assert_int_equal(owners_get(part), ALICE);
    heap_inherit(startup, pool);
    assert_int_equal(owners_get(startup), OWNER_STARTUP);
    heap_inherit(pool + 128, pool);
    assert_int_equal(owners_get(pool + 128), OWNER_NONE);
}

TEST(startup_blocks_are_erased_before_the_seal_and_never_reused_after)
{
    heap_phase = HEAP_STARTUP;
    char *early = memset(heap_allocate(0, 200), 'k', 200), *late = heap_allocate(0, 200);
    heap_free(early);
    assert_true(all_zero(early + 16, 184));

    heap_phase = HEAP_SERVING;
    heap_free(late);
    for (int i = 0; i < 100; i++)
        assert_ptr_not_equal(heap_allocate(0, 200), late);
}

static void assert_double_free_aborts(enum heap_phase allocated, enum heap_phase freed)
{
    pid_t child = fork();
    if (child == 0) {
        close(STDERR_FILENO);
        (void)signal(SIGABRT, SIG_DFL);
        heap_phase = allocated;
        void *block = heap_allocate(0, 40);
        heap_phase = freed;
        heap_free(block);
        heap_free(block);
        _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

TEST(a_double_free_aborts_in_every_phase_of_production)
{
    assert_double_free_aborts(HEAP_STARTUP, HEAP_STARTUP);
    assert_double_free_aborts(HEAP_STARTUP, HEAP_SERVING);
    assert_double_free_aborts(HEAP_SERVING, HEAP_SERVING);
}

static void *churn(void *owner)
{
    void *blocks[64] = {0};
    heap_session = (uintptr_t)owner;
    for (size_t turn = 0; turn < 50000; turn++) {
        void **block = &blocks[turn * 7 % 64];
        if (*block && owners_get(*block) != heap_session)
            return NULL;
        if (*block)
            heap_free(*block);
        *block = heap_allocate(0, 1 + turn % 300);
    }
    return owner;
}

TEST(threads_never_see_each_others_owners)
{
    pthread_t threads[8];
    for (uintptr_t i = 0; i < 8; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, (void *)(100 + i)), 0);
    for (uintptr_t i = 0; i < 8; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_ptr_equal(result, 100 + i);
    }
}

TEST(a_fork_moves_blocks_into_the_arena)
{
    char *old = memcpy(heap_allocate(0, 4), "old", 4);
    heap_phase = HEAP_FORKED;
    char *moved = heap_resize(old, 3000);
    assert_true(arena_holds(moved));
    assert_string_equal(moved, "old");
    heap_free(moved);

    char *aligned = heap_allocate(1024, 3000);
    assert_int_equal((uintptr_t)aligned % 1024, 0);
    assert_true(heap_block_size(aligned) >= 3000 && all_zero(aligned, heap_block_size(aligned)));
    assert_null(heap_allocate(0, 8 << 20));
    assert_true(arena_grow());
    assert_non_null(heap_allocate(0, 8 << 20));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_reused_block_is_zero_to_its_last_byte, serving),
        cmocka_unit_test(zeroing_covers_exactly_its_bytes_at_every_size_and_alignment),
        cmocka_unit_test_setup(a_spare_is_nobodys_and_its_next_owner_inherits_no_claim, serving),
        cmocka_unit_test_setup(a_thread_keeps_few_spares_and_none_after_its_end, serving),
        cmocka_unit_test_setup(glibc_still_sees_a_header_that_an_overrun_has_changed, serving),
        cmocka_unit_test_setup(a_block_keeps_its_owner_and_content_when_it_grows, serving),
        cmocka_unit_test_setup(only_live_blocks_outside_the_baseline_change_hands, serving),
        cmocka_unit_test_setup(startup_blocks_are_erased_before_the_seal_and_never_reused_after,
                               serving),
        cmocka_unit_test_setup(a_double_free_aborts_in_every_phase_of_production, serving),
        cmocka_unit_test_setup(threads_never_see_each_others_owners, serving),
        cmocka_unit_test_setup(a_fork_moves_blocks_into_the_arena, serving),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
