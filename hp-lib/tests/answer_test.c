/* A worker does not trust the lending helper's numbers. */
#include "answer.h"
#include "unit.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct answer built;

/* The file holds four bytes. */
static bool builds(uint32_t status, int type, uint32_t length)
{
    Hp__Answer message = HP__ANSWER__INIT;
    message.status = status;
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): a hostile helper can send any.
    message.type = (Hp__Answer__Type)type;
    message.length = length;
    int file = memfd_create("answer", 0);
    assert_int_equal(write(file, "body", 4), 4);
    free(built.public.body);
    built = (struct answer){0};
    bool is_built = answer_build(&built, &message, file);
    close(file);
    return is_built;
}

TEST(an_answer_has_its_body_and_the_fixed_headers)
{
    assert_true(builds(404, HP__ANSWER__TYPE__HTML, 4));
    assert_int_equal(built.public.status, 404);
    assert_string_equal(built.public.type, "text/html");
    assert_memory_equal(built.public.body, "body", 4);
    assert_int_equal(built.public.header_count, 3);
    assert_string_equal(built.public.headers[1].value, "sandbox");
}

TEST(a_status_that_would_change_the_connection_or_redirect_is_refused)
{
    const uint32_t statuses[] = {0, 100, 101, 204, 302, 304, 600, UINT32_MAX};
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        assert_false(builds(statuses[i], HP__ANSWER__TYPE__TEXT, 4));
}

TEST(so_is_an_unknown_type_or_a_false_length)
{
    assert_false(builds(200, 5, 4));
    assert_false(builds(200, -1, 4));
    assert_false(builds(200, HP__ANSWER__TYPE__TEXT, 5));
    assert_false(builds(200, HP__ANSWER__TYPE__TEXT, HP_LOAN_MAX_BODY_BYTES + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_has_its_body_and_the_fixed_headers),
        cmocka_unit_test(a_status_that_would_change_the_connection_or_redirect_is_refused),
        cmocka_unit_test(so_is_an_unknown_type_or_a_false_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
