#include "pem.h"

#include <string.h>

#define HEADING_END "PRIVATE KEY-----"
/* Less than the base64 of any key. Text after the mere mention of a heading is left alone. */
#define MIN_BODY_BYTES 40

/* Base64 and its line ends, escaped or not, and the headers of an encrypted key. */
static size_t body_size(const char *body, const char *end)
{
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
                                  "+/= \t\r\n\\:,-";
    const char *at = body;
    while (at < end && *at && strchr(allowed, *at) && !(at[0] == '-' && at[-1] == '-' && at > body))
        at++;
    return (size_t)(at - body);
}

static bool opens_a_key(const char *memory, const char *heading_end)
{
    const size_t longest = sizeof "-----BEGIN ENCRYPTED ";
    const char *from = heading_end - memory > (ptrdiff_t)longest ? heading_end - longest : memory;
    return memmem(from, (size_t)(heading_end - from), "-----BEGIN ", 11) != NULL;
}

bool pem_erase_keys(char *memory, size_t size)
{
    char *end = memory + size, *at = memory;
    while ((at = memmem(at, (size_t)(end - at), HEADING_END, strlen(HEADING_END)))) {
        bool opens = opens_a_key(memory, at);
        at += strlen(HEADING_END);
        size_t body = opens ? body_size(at, end) : 0;
        if (body > 0 && at + body < end && at[body] == '$' && (*at == '\n' || *at == '\r'))
            return false;
        if (body >= MIN_BODY_BYTES)
            explicit_bzero(at, body);
    }
    return true;
}
