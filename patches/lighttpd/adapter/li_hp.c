/*
 * li_hp - start-up, and telling libhp which client work is being done for
 */
#include "first.h"

#include "li_hp.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base.h"
#include "connections.h"
#include "fdlog.h"
#include "log.h"
#include "network.h"
#include "plugin.h"

#define RESTART_VARIABLE "LIGHTTPD_RESTART_PID_FD"

server *li_hp_server;

static enum hp_status init_status;
static int restarted, sealed;

static void li_hp_report (server * const srv, const enum hp_status status) {
    if (HP_OK != status)
        log_error(srv->errh, __FILE__, __LINE__,
          "honey-patches are off: %s", hp_status_text(status));
}

int li_hp_init (volatile int * const pid_fd) {
    const char * const passed = getenv(RESTART_VARIABLE);
    if (passed) {
        restarted = 1;
        *pid_fd = atoi(passed);
        if (*pid_fd < -2) fcntl(-*pid_fd, F_SETFD, FD_CLOEXEC);
        unsetenv(RESTART_VARIABLE);
    }
    init_status = hp_init(&li_hp_adapter);
    hp_on_dismantle(li_hp_dismantle);
    hp_on_lend(&li_hp_lender);
    return restarted;
}

int li_hp_restarted (void) {
    return restarted;
}

void li_hp_before_workers (server * const srv) {
    li_hp_report(srv, HP_OK != init_status ? init_status : hp_before_workers());
}

void li_hp_seal (server * const srv) {
    li_hp_server = srv;

    /* the first HTTP/2 client would grow it, and its streams rely on that */
    buffer_string_prepare_copy(srv->tmp_buf, 131071);

    /* (each name is a constant in its module's file) */
    for (uint32_t i = 0; i < srv->plugins.used; ++i)
        hp_module(((plugin **)srv->plugins.ptr)[i]->name);

    const enum hp_status status = hp_seal();
    li_hp_report(srv, status);
    sealed = HP_OK == status;
}

/* A single process normally restarts in place.  But its statics now hold
 * clients' data, so only a new process image can give a clean baseline. */
void li_hp_restart (server * const srv, int pid_fd) {
    if (!sealed || srv->srvconf.max_worker) return;

    char program[PATH_MAX], number[16];
    const ssize_t len = readlink("/proc/self/exe", program, sizeof(program)-1);
    if (len <= 0) return;
    program[len] = '\0';
    char * const deleted = strstr(program, " (deleted)");
    if (deleted) *deleted = '\0';
    if (0 != access(program, X_OK)) return;

    /* the sockets are about to take the numbers from 3 up;
     * (lighttpd negates pid_fd during a restart) */
    if (pid_fd < -2)
        pid_fd = -fcntl(-pid_fd, F_DUPFD, 3 + (int)srv->srv_sockets.used);
    snprintf(number, sizeof(number), "%d", pid_fd);
    setenv(RESTART_VARIABLE, number, 1);
    network_socket_activation_to_env(srv);
    execv(program, srv->argv);
    _exit(1);
}

/* A closed connection can still be on the job list, and must then stay. */
static connection * li_hp_free_closed (server * const srv) {
    connection *queued = NULL;
    for (connection **link = &srv->conns_pool, *con; (con = *link); ) {
        if (con->jqnext) {
            *link = con->next;
            con->next = queued;
            queued = con;
        }
        else
            link = &con->next;
    }
    connections_pool_clear(srv);
    return queued;
}

/* The new session stays entered until li_hp_reenter() has run for it. */
connection * li_hp_new_connection (server * const srv, connection *(*make)(server *)) {
    connection * const queued = li_hp_free_closed(srv);
    struct hp_session session;
    hp_session_init(&session);
    hp_enter(&session);
    connection * const con = make(srv);
    srv->conns_pool = queued;
    con->hp.session = session;
    return con;
}

int li_hp_reenter (connection * const con, void (*handler)(connection *)) {
    if (con->hp.running) return 0;
    con->hp.running = 1;
    hp_run(&con->hp.session, (void (*)(void *))handler, con);
    con->hp.running = 0;
    hp_enter(NULL);
    return 1;
}
