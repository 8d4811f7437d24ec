/* Requests for files that their source has written in its decoy. */
#include "loan.h"
#include "state.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* An IPv6 subscriber has a whole /64. Returns how many bytes name the source. */
static size_t source_bytes(const struct sockaddr *source, const uint8_t **bytes)
{
    if (source->sa_family == AF_INET) {
        *bytes = (const uint8_t *)&((const struct sockaddr_in *)source)->sin_addr;
        return 4;
    }
    if (source->sa_family != AF_INET6)
        return 0;
    const struct in6_addr *ip = &((const struct sockaddr_in6 *)source)->sin6_addr;
    *bytes = IN6_IS_ADDR_V4MAPPED(ip) ? ip->s6_addr + 12 : ip->s6_addr;
    return IN6_IS_ADDR_V4MAPPED(ip) ? 4 : 8;
}

/* ENOTDIR means that a file was written, and the rest is its path info. */
static bool is_marked(const struct sockaddr *source, const char *file)
{
    const uint8_t *bytes = NULL;
    const size_t size = source_bytes(source, &bytes);
    char hex[17] = "", mark[PATH_MAX];
    for (size_t i = 0; i < size; i++) {
        hex[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        hex[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
    int length = snprintf(mark, sizeof mark, "%s.leases/%s-%s%s", state.controller.sun_path,
                          state.lender->server, hex, file);
    struct stat facts;
    return size > 0 && length < (int)sizeof mark &&
           (lstat(mark, &facts) == 0 ? S_ISREG(facts.st_mode) : errno == ENOTDIR);
}

static bool is_only_in_decoy(const struct sockaddr *source, const char *file)
{
    struct stat facts;
    return file[0] == '/' && !strstr(file, "/../") && is_marked(source, file) &&
           lstat(file, &facts) != 0 && errno == ENOENT;
}

static bool offer(void *request, const char *file)
{
    struct hp_plan plan;
    struct question question;
    question_prepare(&question, &plan, request, "");
    question.ask.file = (ProtobufCBinaryData){strlen(file), (uint8_t *)file};
    return loan_offer(request, &question, NULL);
}

int hp_lend_written(void *request, const struct sockaddr *source, const char *file)
{
    if (!state.lender || state.decoy)
        return 0;
    int saved_errno = errno;
    bool held = is_only_in_decoy(source, file) && offer(request, file);
    errno = saved_errno;
    return held;
}
