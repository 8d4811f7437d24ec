/* The calls that a server makes before it serves anyone. */
#include "baseline.h"
#include "channel.h"
#include "heap.h"
#include "secrets.h"
#include "shared.h"
#include "state.h"
#include "tls.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_SOCKET "/run/kipper/workers.sock"
#define DEFAULT_TIMEOUT_MS 10
#define MAX_TIMEOUT_MS 10000
#define MAX_STACK_DEPTH (256 << 10)

struct state state = {.hello = HP__HELLO__INIT};

/* An error before the seal means that the baseline could not be trusted. */
static enum hp_status first_error;

static enum hp_status remember(enum hp_status status)
{
    if (first_error == HP_OK)
        first_error = status;
    return status;
}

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
        return "the server has more memory, mappings or keys than libhp's limits";
    case HP_ERROR_SYSTEM:
        return "a system call failed, or /proc is not mounted";
    }
    return "unknown libhp status";
}

static bool read_settings(void)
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

static bool copy_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    state.environment = calloc(count + 1, sizeof *state.environment);
    for (size_t i = 0; state.environment && i < count; i++)
        if (!(state.environment[i] = strdup(environ[i])))
            return false;
    return state.environment != NULL;
}

enum hp_status hp_init(const struct hp_adapter *adapter)
{
    if (state.adapter || !adapter || adapter->size < sizeof *adapter || !adapter->prepare ||
        !adapter->release || !adapter->resume || !adapter->serve ||
        adapter->stack_depth > MAX_STACK_DEPTH)
        return HP_ERROR_USAGE;
    state.adapter = adapter;
    if (!read_settings())
        return remember(HP_ERROR_SETTING);
    return remember(copy_environment() && tls_watch() ? HP_OK : HP_ERROR_SYSTEM);
}

static bool starting_up(void)
{
    return state.adapter && heap_phase == HEAP_STARTUP;
}

enum hp_status hp_before_workers(void)
{
    if (!starting_up())
        return HP_ERROR_USAGE;
    tzset();
    tls_warm_up();
    return remember(shared_snapshot());
}

enum hp_status hp_secret(const void *value, size_t size)
{
    return starting_up() ? remember(secrets_add(value, size)) : HP_ERROR_USAGE;
}

/* Lets the controller prepare ahead. If it is not listening, the first Ask says the same. */
static void say_hello(void)
{
    int channel = channel_connect();
    if (channel < 0)
        return;
    Hp__Request request = HP__REQUEST__INIT;
    request.kind_case = HP__REQUEST__KIND_HELLO;
    request.hello = &state.hello;
    channel_send(channel, &request, NULL, 0);
    close(channel);
}

enum hp_status hp_seal(void)
{
    if (!starting_up())
        return HP_ERROR_USAGE;
    enum hp_status status = first_error == HP_OK ? baseline_take() : first_error;
    tls_stop_watching();
    secrets_discard();
    heap_phase = HEAP_SERVING;
    state.sealed = status == HP_OK;
    if (state.sealed)
        say_hello();
    return status;
}
