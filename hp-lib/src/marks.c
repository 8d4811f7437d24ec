/* Who, besides a plain tool, may be on a connection. */
#include "session.h"

#include <stdbool.h>
#include <strings.h>

static const struct pattern {
    const char *text;
    size_t size;
    uint32_t mark;
} patterns[] = {
#define BROWSER(text) {text, sizeof(text) - 1, MARK_BROWSER},
#define PROXY(text) {text, sizeof(text) - 1, MARK_PROXY},
#define SIGN(text, mark) {text, sizeof(text) - 1, mark},
#include "headers.def"
};

#define PATTERN_COUNT (sizeof patterns / sizeof *patterns)
_Static_assert(PATTERN_COUNT <= 64, "a set of patterns is one word");

/* The patterns that a name may match, by one of its letters. For most names none is left. */
static uint64_t by_first[32], by_second[32], by_third[32], by_last[32];

static size_t in_any_case(char letter)
{
    return (unsigned char)letter % 32;
}

__attribute__((constructor)) static void index_patterns(void)
{
    for (size_t i = 0; i < PATTERN_COUNT; i++) {
        const char *text = patterns[i].text;
        if (text[0] == '*') {
            by_last[in_any_case(text[patterns[i].size - 1])] |= (uint64_t)1 << i;
        } else {
            by_first[in_any_case(text[0])] |= (uint64_t)1 << i;
            by_second[in_any_case(text[1])] |= (uint64_t)1 << i;
            by_third[in_any_case(text[2])] |= (uint64_t)1 << i;
        }
    }
}

static bool matches(const struct pattern *pattern, const char *name, size_t length)
{
    const bool open_start = pattern->text[0] == '*';
    const bool open = open_start || pattern->text[pattern->size - 1] == '*';
    const size_t size = pattern->size - open;
    if (open ? length < size : length != size)
        return false;
    const char *part = open_start ? name + length - size : name;
    return strncasecmp(part, pattern->text + open_start, size) == 0;
}

__attribute__((noinline)) static void mark(struct hp_session *session, const char *name,
                                           size_t length, uint64_t candidates)
{
    for (; candidates; candidates &= candidates - 1) {
        const struct pattern *pattern = &patterns[__builtin_ctzll(candidates)];
        if (!(session->marks & pattern->mark) && matches(pattern, name, length))
            session->marks |= pattern->mark;
    }
}

void hp_session_header(struct hp_session *session, const char *name, size_t length)
{
    if (length < 3)
        return;
    uint64_t candidates = by_first[in_any_case(name[0])] & by_second[in_any_case(name[1])] &
                          by_third[in_any_case(name[2])];
    candidates |= by_last[in_any_case(name[length - 1])];
    if (candidates)
        mark(session, name, length, candidates);
}

void hp_session_forwarded(struct hp_session *session)
{
    session->marks |= MARK_FORWARDED;
}

bool marks_show_browser(uint32_t marks)
{
    return marks & MARK_FETCH || (marks & MARK_LANGUAGE && marks & MARK_UPGRADE);
}
