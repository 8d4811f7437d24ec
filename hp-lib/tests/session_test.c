/* What `hp_run` leaves in the registers, for the session that starts and for the one it was in. */
#include "session.h"
#include "state.h"
#include "unit.h"

static const struct hp_adapter adapter = {.size = sizeof adapter, .stack_depth = 4096};
static struct hp_session outer, inner;

static void read_register(void *value)
{
    __asm__ volatile("movq %%xmm13, %0" : "=m"(*(uint64_t *)value));
}

static uint64_t left_in_register_for(struct hp_session *session)
{
    uint64_t value = 42;
    __asm__ volatile("movq %0, %%xmm13" ::"m"(value) : "xmm13");
    hp_run(session, read_register, &value);
    return value;
}

TEST(a_session_starts_without_earlier_vectors)
{
    assert_int_equal(left_in_register_for(NULL), 42);
    assert_int_equal(left_in_register_for(&inner), 0);
}

static void run_another(void *unused)
{
    struct scope before = scope;
    left_in_register_for(&inner);
    assert_ptr_equal(scope.session, &outer);
    assert_int_equal(scope.stack_top, before.stack_top);
}

/* The outer scope fits one vector register, where a compiler may keep it across the wipe. */
TEST(the_wipe_spares_the_outer_scope)
{
    hp_run(&outer, run_another, NULL);
}

int main(void)
{
    state = (struct state){.adapter = &adapter, .sealed = true};
    hp_session_init(&outer);
    hp_session_init(&inner);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_session_starts_without_earlier_vectors),
        cmocka_unit_test(the_wipe_spares_the_outer_scope),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
