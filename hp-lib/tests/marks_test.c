/* The index of header names finds all that the list has. */
#include "session.h"
#include "unit.h"

#include <ctype.h>
#include <string.h>

static uint32_t marks_of(const char *name)
{
    struct hp_session session = {0};
    hp_session_header(&session, name, strlen(name));
    return session.marks;
}

static void assert_marks(const char *pattern, uint32_t mark)
{
    char name[64] = "";
    for (size_t i = 0; pattern[i]; i++)
        name[i] = (char)(pattern[i] == '*' ? 'Q' : tolower(pattern[i]));
    assert_true(marks_of(name) & mark);
    for (char *letter = name; *letter; letter++)
        *letter = (char)toupper(*letter);
    assert_true(marks_of(name) & mark);
}

TEST(each_listed_header_marks_in_either_case)
{
#define BROWSER(text) assert_marks(text, MARK_BROWSER);
#define PROXY(text) assert_marks(text, MARK_PROXY);
#define SIGN(text, mark) assert_marks(text, mark);
#include "headers.def"
}

TEST(a_tools_headers_do_not)
{
    const char *names[] = {"Host", "Accept", "User-Agent", "Content-Type", "Cookies", "TE", ""};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_int_equal(marks_of(names[i]), 0);
}

TEST(only_a_browser_sends_its_sure_signs)
{
    uint32_t language = marks_of("Accept-Language"),
             upgrade = marks_of("Upgrade-Insecure-Requests");
    assert_true(marks_show_browser(marks_of("Sec-Fetch-Mode")));
    assert_true(marks_show_browser(language | upgrade));
    assert_false(marks_show_browser(language | marks_of("Cookie") | marks_of("Origin")));
    assert_false(marks_show_browser(upgrade | marks_of("Sec-CH-UA")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_listed_header_marks_in_either_case),
        cmocka_unit_test(a_tools_headers_do_not),
        cmocka_unit_test(only_a_browser_sends_its_sure_signs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
