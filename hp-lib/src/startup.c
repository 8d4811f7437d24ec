/* The calls that a server makes before it serves anyone. */
#include "baseline.h"
#include "channel.h"
#include "generation.h"
#include "heap.h"
#include "notice.h"
#include "owners.h"
#include "secrets.h"
#include "shared.h"
#include "state.h"
#include "tls.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_STACK_DEPTH (256 << 10)
#define MAX_MODULES 512

/*
 * An error before the seal means that the baseline could not be trusted. It outlasts a reload, as a
 * shared zone that was not copied in time holds clients' data by then.
 */
static enum hp_status first_error;

static enum hp_status remember(enum hp_status status)
{
    if (first_error == HP_OK)
        first_error = status;
    return status;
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

static bool malloc_is_ours(void)
{
    void *block = malloc(1);
    bool ours = owners_get(block) != OWNER_NONE;
    free(block);
    return ours;
}

enum hp_status hp_init(const struct hp_adapter *adapter)
{
    if (state.adapter || !adapter || adapter->size < sizeof *adapter || !adapter->prepare ||
        !adapter->release || !adapter->resume || !adapter->serve ||
        adapter->stack_depth > MAX_STACK_DEPTH)
        return HP_ERROR_USAGE;
    state.adapter = adapter;
    state.prepare = adapter->prepare;
    if (!state_read_settings())
        return remember(HP_ERROR_SETTING);
    if (!malloc_is_ours())
        return remember(HP_ERROR_MALLOC);
    return remember(copy_environment() && tls_watch() ? HP_OK : HP_ERROR_SYSTEM);
}

static bool starting_up(void)
{
    return state.adapter && heap_phase == HEAP_STARTUP;
}

enum hp_status hp_on_dismantle(void (*dismantle)(struct hp_session *session))
{
    if (!starting_up() || !dismantle)
        return HP_ERROR_USAGE;
    state.dismantle = dismantle;
    state.hello.current_adapter = true;
    return HP_OK;
}

enum hp_status hp_on_warm_decoy(void (*get_ready)(void))
{
    if (!starting_up() || !get_ready)
        return HP_ERROR_USAGE;
    state.ready_decoy = get_ready;
    return HP_OK;
}

enum hp_status hp_on_lend(const struct hp_lender *lender)
{
    if (!starting_up() || !lender || lender->size < sizeof *lender || !lender->server ||
        !lender->describe || !lender->hold || !lender->adopt)
        return HP_ERROR_USAGE;
    state.lender = lender;
    state.hello.lends = true;
    return HP_OK;
}

static enum hp_status add_module(const void *address)
{
    static char *names[MAX_MODULES];
    Dl_info unused;
    struct link_map *object;
    if (!dladdr1(address, &unused, (void **)&object, RTLD_DL_LINKMAP))
        return HP_ERROR_USAGE;
    if (object->l_name[0] == '\0')
        return HP_OK;
    if (state.hello.n_modules == MAX_MODULES)
        return HP_ERROR_LIMIT;
    const char *file = basename(object->l_name), *suffix = strstr(file, ".so");
    char *name = strndup(file, suffix ? (size_t)(suffix - file) : strlen(file));
    if (!name)
        return HP_ERROR_SYSTEM;
    state.hello.modules = names;
    names[state.hello.n_modules++] = name;
    return HP_OK;
}

enum hp_status hp_module(const void *address)
{
    return starting_up() ? remember(add_module(address)) : HP_ERROR_USAGE;
}

enum hp_status hp_before_workers(void)
{
    if (!starting_up())
        return HP_ERROR_USAGE;
    arc4random_buf(&state.hello.generation, sizeof state.hello.generation);
    tzset();
    tls_warm_up();
    /* The snapshot is taken between the two, so as not to include the generation's store. */
    generation_end();
    enum hp_status status = shared_snapshot();
    generation_begin();
    return remember(status);
}

enum hp_status hp_secret(const void *value, size_t size)
{
    return starting_up() ? remember(secrets_add(value, size)) : HP_ERROR_USAGE;
}

enum hp_status hp_erase(void *start, size_t size)
{
    return starting_up() ? remember(secrets_add_place(start, size)) : HP_ERROR_USAGE;
}

/* Lets the controller prepare ahead, or warn. One that is not listening reads the notice later. */
static void say_hello(void)
{
    notice_post(&state.hello);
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
    generation_leave_to_worker();
    tls_stop_watching();
    secrets_discard();
    heap_phase = HEAP_SERVING;
    state.sealed = status == HP_OK;
    if (!state.sealed)
        state.hello.failure = (char *)hp_status_text(status);
    say_hello();
    return status;
}
