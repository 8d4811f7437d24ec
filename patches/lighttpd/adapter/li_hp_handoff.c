/*
 * li_hp_handoff - letting go of a connection, and serving it on in a decoy
 */
#include "first.h"

#include "li_hp.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base.h"
#include "chunk.h"
#include "configfile.h"
#include "connections.h"
#include "fdevent.h"
#include "h2.h"
#include "http_header.h"
#include "log.h"
#include "plugin.h"
#include "plugins.h"

typedef void (*request_visitor)(request_st *r, void *context);

static void li_hp_each_request (connection * const con, request_visitor visit, void *context) {
    const h2con * const h2c = H2_OF(con);
    visit(&con->request, context);
    for (uint32_t i = 0; h2c && i < h2c->rused; ++i)
        visit(h2c->r[i], context);
}

#define FOR_EACH_FILE_CHUNK(c, r) \
    for (int q = 0; q < 2; ++q) \
        for (chunk *c = (q ? (r)->write_queue : (r)->reqbody_queue).first; c; c = c->next) \
            if (c->type == FILE_CHUNK)


static void li_hp_plan_request (request_st * const r, void * const plan) {
    if (r->handler_module)
        hp_plan_refuse(plan, "an exchange with a back end is under way");

    /* request bodies, and files that this client is being sent */
    FOR_EACH_FILE_CHUNK(c, r) {
        if (-1 == c->file.fd)
            c->file.fd = open(c->mem->ptr, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        hp_plan_file(plan, c->file.fd, c->file.is_temp ? c->mem->ptr : NULL);
    }
}

static void li_hp_prepare (void * const request, struct hp_plan * const plan) {
    request_st * const r = request;
    connection * const con = r->con;

    const buffer * const line = li_hp_request_line(r);
    hp_plan_describe(plan, BUF_PTR_LEN(&r->uri.authority), BUF_PTR_LEN(line));
    hp_plan_session(plan, &con->hp.session);
    hp_plan_client(plan, con->fd, con->hp.ssl, (struct sockaddr *)CLIENT_ADDRESS(r));
    hp_plan_source(plan, (struct sockaddr *)CLIENT_ADDRESS(r));

    if (con->hp.loans)
        hp_plan_refuse(plan, "a request on the connection is lent");
    if (con->is_ssl_sock && NULL == con->hp.ssl)
        hp_plan_refuse(plan, "the TLS module is not the honey-patched mod_openssl");
    if (r->error_handler_saved_status)
        hp_plan_refuse(plan, "the request is an error handler's");
    li_hp_each_request(con, li_hp_plan_request, plan);

    hp_plan_keep(plan, &log_monotonic_secs, sizeof(log_monotonic_secs));
    hp_plan_keep(plan, &log_epoch_secs, sizeof(log_epoch_secs));
}

static int li_hp_has_header (const request_st * const r, const char * const name, const uint32_t len) {
    return NULL != http_header_request_get(r, http_header_hkey_get(name, len), name, len);
}

/* whether r has a header from which some condition takes clients' addresses */
static int li_hp_may_be_forwarded (const request_st * const r) {
    const array * const contexts = r->con->srv->config_context;
    for (uint32_t i = 0; i < contexts->used; ++i) {
        const array * const settings = ((data_config *)contexts->data[i])->value;
        if (array_get_element_klen(settings, CONST_STR_LEN("extforward.forwarder"))
            && (li_hp_has_header(r, CONST_STR_LEN("X-Forwarded-For"))
                || li_hp_has_header(r, CONST_STR_LEN("Forwarded-For"))))
            return 1;

        const data_array * const names = (const data_array *)
          array_get_element_klen(settings, CONST_STR_LEN("extforward.headers"));
        for (uint32_t j = 0; names && TYPE_ARRAY == names->type && j < names->value.used; ++j) {
            const data_string * const name = (data_string *)names->value.data[j];
            if (li_hp_has_header(r, BUF_PTR_LEN(&name->value))) return 1;
        }
    }
    return 0;
}

/* mod_extforward decides whom to believe, and does so once for a request */
void li_hp_find_client (request_st * const r) {
    const server * const srv = r->con->srv;
    for (uint32_t i = 0; i < srv->plugins.used; ++i) {
        const plugin * const p = ((plugin **)srv->plugins.ptr)[i];
        if (0 == strcmp(p->name, "extforward")) p->handle_uri_raw(r, p->data);
    }
}

enum hp_result li_hp_fork_early (const char * const patch, request_st * const r) {
    if (li_hp_may_be_forwarded(r)) {
        hp_session_forwarded(&r->con->hp.session);
        li_hp_find_client(r);
    }
    return hp_fork(patch, r);
}


static void li_hp_stop_request (request_st * const r, void * const current) {
    r->keep_alive = 0;
    if (r != current) r->state = CON_STATE_ERROR;
}

static void li_hp_release (void * const request) {
    connection * const con = ((request_st *)request)->con;
    fdevent_fdnode_event_del(con->srv->ev, con->fdn);
    li_hp_each_request(con, li_hp_stop_request, request);
    if (H2_OF(con))
        H2_OF(con)->sent_goaway = H2_E_CONNECT_ERROR; /*(stops the parser)*/
}


static connection *served;

/* The stat cache and file mappings stayed behind. */
static void li_hp_own_files (request_st * const r, void * const unused) {
    UNUSED(unused);
    FOR_EACH_FILE_CHUNK(c, r) {
        if (c->file.refchg)
            c->file.fd = fcntl(c->file.fd, F_DUPFD_CLOEXEC, 3);
        c->file.refchg = NULL;
        c->file.ref = NULL;
        c->file.view = NULL;
    }
}

int li_hp_restart_loop (server * const srv) {
    srv->ev = fdevent_init(srv->srvconf.event_handler, &srv->max_fds, &srv->cur_fds, srv->errh);
    srv->conns = NULL;
    srv->pid = getpid();
    chunkqueue_internal_pipes(1);
    return srv->ev ? 0 : -1;
}

void li_hp_serve_only (connection * const con) {
    con->next = con->prev = con->jqnext = NULL;
    con->srv->conns = served = con;
    joblist_append(con);
}

static int li_hp_resume (void * const request, void * const saved) {
    UNUSED(saved);
    connection * const con = ((request_st *)request)->con;
    if (0 != li_hp_restart_loop(con->srv)) return -1;
    con->fdn = fdevent_register(con->srv->ev, con->fd, con->fdn->handler, con);
    li_hp_serve_only(con);
    li_hp_each_request(con, li_hp_own_files, NULL);
    return 0;
}

/* Not the server's own periodic work, which would read keys and logs again
 * and find production's back-end processes gone. */
void li_hp_tick (server * const srv) {
    const unix_time64_t elapsed = time(NULL) - log_epoch_secs;
    if (elapsed > 0) {
        log_epoch_secs += elapsed;
        log_monotonic_secs += elapsed;
        connection_periodic_maint(srv, log_monotonic_secs);
    }
    int status;
    for (pid_t pid; (pid = fdevent_waitpid(-1, &status, 1)) > 0; )
        plugins_call_handle_waitpid(srv, pid, status);
}

static void li_hp_serve (void) {
    connection * const con = served;
    connection * const no_job = (connection *)(uintptr_t)&log_con_jqueue;
    while (con->fd >= 0) {
        if (con->jqnext) {
            con->jqnext = NULL;
            log_con_jqueue = no_job;
            connection_state_machine(con);
        }
        if (con->fd >= 0) {
            fdevent_poll(con->srv->ev, con->jqnext ? 0 : 1000);
            li_hp_tick(con->srv);
        }
    }
}


const struct hp_adapter li_hp_adapter = {
    .size = sizeof(struct hp_adapter),
    .stack_depth = 4096,
    .reaps_children = 1,
    .prepare = li_hp_prepare,
    .release = li_hp_release,
    .resume = li_hp_resume,
    .serve = li_hp_serve
};
