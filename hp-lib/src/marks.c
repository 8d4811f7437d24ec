/* Who, besides a plain tool, may be on a connection. */
#include "session.h"

#include <stdbool.h>
#include <strings.h>

/* Inlined, so that most patterns cost one comparison of constants. */
__attribute__((always_inline)) static inline bool matches(const char *pattern, size_t size,
                                                          const char *name, size_t length)
{
    bool open_start = pattern[0] == '*', open = open_start || pattern[size - 1] == '*';
    size -= open;
    if (open ? length < size : length != size)
        return false;
    if (open_start) {
        pattern++;
        name += length - size;
    }
    return (name[0] | 0x20) == pattern[0] && strncasecmp(name, pattern, size) == 0;
}

void hp_session_header(struct hp_session *session, const char *name, size_t length)
{
    uint32_t marks = 0;
#define MARK_IF(pattern, mark)                                                                     \
    marks |= matches(pattern, sizeof(pattern) - 1, name, length) * (mark);
#define BROWSER(pattern) MARK_IF(pattern, (uint32_t)MARK_BROWSER)
#define PROXY(pattern) MARK_IF(pattern, (uint32_t)MARK_PROXY)
#include "headers.def"
    session->marks |= marks;
}

void hp_session_forwarded(struct hp_session *session)
{
    session->marks |= MARK_FORWARDED;
}
