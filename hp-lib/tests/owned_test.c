/* What a session owns, by what its adapter claims. */
#include "heap.h"
#include "owned.h"
#include "state.h"
#include "unit.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void glibc_free(void *block) __asm__("__libc_free");

static struct hp_session session, other;
static struct range_list owned;
static void *volatile blocks[4];

static int begin(void **unused)
{
    heap_phase = HEAP_SERVING;
    hp_session_init(&session);
    hp_session_init(&other);
    hp_enter(&session);
    return 0;
}

static bool list_with(void (*dismantle)(struct hp_session *))
{
    state.dismantle = dismantle;
    return owned_list(&owned, &session);
}

static bool owns(const void *block)
{
    size_t index = range_list_search(&owned, (uintptr_t)block);
    return index < owned.count && owned.items[index].start <= (uintptr_t)block;
}

static void free_all_but_the_first(struct hp_session *whose)
{
    for (size_t i = 1; i < 4; i++)
        free(blocks[i]);
}

TEST(it_owns_what_it_made_and_would_free)
{
    void *shared = blocks[0] = malloc(64), *own = blocks[1] = malloc(64);
    hp_enter(&other);
    void *others = blocks[2] = malloc(64);
    hp_enter(NULL);
    void *nobodys = blocks[3] = malloc(64);

    assert_true(list_with(free_all_but_the_first));
    assert_true(owns(own) && owned.count == 1);
    assert_false(owns(shared) || owns(others) || owns(nobodys));
    /* With no `dismantle` it owns all that it made. */
    assert_true(list_with(NULL) && owns(own) && owns(shared) && !owns(others));
}

static void grow_the_first(struct hp_session *whose)
{
    blocks[0] = realloc(blocks[0], 4096);
}

TEST(a_claim_follows_growth_and_growth_claims_nothing)
{
    void *shared = blocks[0] = malloc(64), *pool = malloc(64), *node = malloc(64);
    hp_claim(pool);
    hp_inherit(node, pool);
    void *grown = blocks[1] = realloc(pool, 4096);
    hp_enter(&other);
    hp_claim(shared);

    assert_true(list_with(grow_the_first));
    assert_true(owns(grown) && owns(node) && !owns(shared));
    free(node);
}

/* As a library does that was loaded with RTLD_DEEPBIND, such as PHP's extensions. */
TEST(a_block_that_went_round_libhp_is_not_owned)
{
    void *made = malloc(200);
    glibc_free(made);
    blocks[0] = glibc_malloc(200);
    blocks[1] = blocks[2] = blocks[3] = NULL;
    assert_true(list_with(NULL) && owns(blocks[0]));
    assert_true(list_with(free_all_but_the_first) && !owns(blocks[0]));
}

static int pipe_ends[2];

static void try_to_write(struct hp_session *whose)
{
    if (write(pipe_ends[1], "x", 1) == 1)
        _exit(1);
}

static void touch_the_first(struct hp_session *whose)
{
    *(volatile char *)blocks[0] = 1;
}

TEST(dismantling_reaches_nothing_outside_its_fork)
{
    assert_int_equal(pipe(pipe_ends), 0);
    assert_true(list_with(try_to_write));

    char *zone = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    blocks[0] = zone;
    void (*cmockas)(int) = signal(SIGSEGV, SIG_DFL);
    assert_false(list_with(touch_the_first));
    (void)signal(SIGSEGV, cmockas);
    assert_int_equal(*zone, 0);
}

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;

static void claim_tls(struct hp_session *whose)
{
    pthread_rwlock_wrlock(&lock);
    hp_claim_tls(blocks[0]);
}

TEST(a_tls_object_is_owned_without_its_context_whatever_locks_are_held)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL *tls = blocks[0] = SSL_new(context);
    SSL_SESSION *cached = SSL_SESSION_new();
    SSL_set_session(tls, cached);
    SSL_set_fd(tls, 0);

    pthread_rwlock_rdlock(&lock);
    assert_true(list_with(claim_tls));
    pthread_rwlock_unlock(&lock);
    assert_true(owns(tls) && owns(SSL_get_rbio(tls)) && owns(cached) && !owns(context));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(it_owns_what_it_made_and_would_free, begin),
        cmocka_unit_test_setup(a_claim_follows_growth_and_growth_claims_nothing, begin),
        cmocka_unit_test_setup(a_block_that_went_round_libhp_is_not_owned, begin),
        cmocka_unit_test_setup(dismantling_reaches_nothing_outside_its_fork, begin),
        cmocka_unit_test_setup(a_tls_object_is_owned_without_its_context_whatever_locks_are_held,
                               begin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
