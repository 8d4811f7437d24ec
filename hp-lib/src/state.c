#include "state.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_SOCKET "/run/kipper/workers.sock"
#define DEFAULT_TIMEOUT_MS 50
#define MAX_TIMEOUT_MS 10000

struct state state = {.hello = HP__HELLO__INIT};

const char *hp_status_text(enum hp_status status)
{
    switch (status) {
    case HP_OK:
        return "no error";
    case HP_ERROR_USAGE:
        return "libhp was called out of order or with a bad argument";
    case HP_ERROR_SETTING:
        return "HP_SOCKET must be an absolute path under 108 bytes, and HP_TIMEOUT_MS 1 to 10000";
    case HP_ERROR_LIMIT:
        return "the server passes one of libhp's limits (256 MiB of memory at start-up, 4,096 "
               "shared "
               "zones, 512 modules, 65,536 keys); cut its configuration, and restart it";
    case HP_ERROR_SYSTEM:
        return "a system call failed, or /proc is not mounted";
    case HP_ERROR_MALLOC:
        return "another malloc, such as jemalloc, hides whose memory is whose; start the server "
               "without it (see LD_PRELOAD and /etc/ld.so.preload)";
    case HP_ERROR_KEY:
        return "a private key is in an engine or a token, or is put together from variables, so "
               "decoys cannot be searched for it; keep it whole in a file";
    }
    return "unknown libhp status";
}

bool state_read_settings(void)
{
    const char *path = getenv("HP_SOCKET"), *timeout = getenv("HP_TIMEOUT_MS");
    if (!path)
        path = DEFAULT_SOCKET;
    if (path[0] != '/' || strlen(path) >= sizeof state.controller.sun_path)
        return false;
    state.controller.sun_family = AF_UNIX;
    memcpy(state.controller.sun_path, path, strlen(path) + 1);

    char *rest = "";
    long milliseconds = timeout ? strtol(timeout, &rest, 10) : DEFAULT_TIMEOUT_MS;
    state.timeout_ms = (int)milliseconds;
    return *rest == '\0' && milliseconds >= 1 && milliseconds <= MAX_TIMEOUT_MS;
}

int hp_in_decoy(void)
{
    return state.decoy != NULL;
}

enum hp_status hp_init_module(const struct hp_lender *lender,
                              void (*prepare)(void *request, struct hp_plan *plan))
{
    if (state.adapter || !lender || lender->size < sizeof *lender || !lender->server ||
        !lender->describe || !lender->hold || !prepare)
        return HP_ERROR_USAGE;
    if (!state_read_settings())
        return HP_ERROR_SETTING;
    state.lender = lender;
    state.prepare = prepare;
    return HP_OK;
}
