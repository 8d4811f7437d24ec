/* What the library knows about this process. */
#pragma once

#include "changes.h"
#include "hp.h"
#include "wire.pb-c.h"

#include <stdbool.h>
#include <sys/un.h>

struct state {
    const struct hp_adapter *adapter;
    void (*dismantle)(struct hp_session *session);
    void (*ready_decoy)(void);
    const struct hp_lender *lender;
    /* The adapter's, or that of a module, which has no adapter. */
    void (*prepare)(void *request, struct hp_plan *plan);
    struct sockaddr_un controller;
    int timeout_ms;
    char **environment; /* a copy from hp_init; servers overwrite their own */

    bool sealed;
    Hp__Hello hello;
    struct changes changes;
    uintptr_t thread_pointer;

    /* Null in production. Only resume.c sets it. */
    Hp__Go *decoy;
};

extern struct state state;

/* Takes HP_SOCKET and HP_TIMEOUT_MS from the environment. False if one is not valid. */
bool state_read_settings(void);
