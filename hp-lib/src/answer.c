#include "answer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WITH_AND_WITHOUT_CHARSET(type) type, type "; charset=utf-8"

static const char *const types[][2] = {
    [HP__ANSWER__TYPE__BYTES] = {"application/octet-stream", "application/octet-stream"},
    [HP__ANSWER__TYPE__TEXT] = {WITH_AND_WITHOUT_CHARSET("text/plain")},
    [HP__ANSWER__TYPE__HTML] = {WITH_AND_WITHOUT_CHARSET("text/html")},
    [HP__ANSWER__TYPE__JSON] = {WITH_AND_WITHOUT_CHARSET("application/json")},
    [HP__ANSWER__TYPE__XML] = {WITH_AND_WITHOUT_CHARSET("application/xml")},
};

/* The helper has seen to all this, but it reads an intruder's bytes. */
static bool is_allowed(const Hp__Answer *message)
{
    const uint32_t class = message->status / 100;
    const bool takes_no_body = message->status == 204 || message->status == 205;
    return (class == 2 || class == 4 || class == 5) && !(takes_no_body && message->length > 0) &&
           (size_t)message->type < sizeof types / sizeof *types &&
           message->length <= HP_LOAN_MAX_BODY_BYTES;
}

bool answer_build(struct answer *answer, const Hp__Answer *message, int file)
{
    if (!is_allowed(message))
        return false;
    struct hp_answer *public = &answer->public;
    *public = (struct hp_answer){
        .status = (int)message->status,
        .type = types[message->type][message->utf8 != 0],
        .headers = {{"X-Content-Type-Options", "nosniff"},
                    {"Content-Security-Policy", "sandbox"},
                    {"Cache-Control", "no-store, private"},
                    {"Content-Range", answer->range}},
        .header_count = message->range_total ? 4 : 3,
        .length = message->length,
    };
    (void)snprintf(answer->range, sizeof answer->range, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
                   message->range_first, message->range_last, message->range_total);
    if (public->length == 0)
        return true;
    public->body = malloc(public->length);
    return public->body && pread(file, public->body, public->length, 0) == (ssize_t) public->length;
}
