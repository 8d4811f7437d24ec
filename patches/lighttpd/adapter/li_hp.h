/*
 * li_hp - the hooks that connect lighttpd to libhp
 */
#ifndef LI_HP_H
#define LI_HP_H
#include "first.h"

#include "base_decls.h"
#include "buffer.h"

#include <hp.h>

#if LIGHTTPD_VERSION_ID < 0x10446 /* 1.4.70 */
#define H2_OF(con)          ((con)->h2)
#define CLIENT_ADDRESS(r)   (&(r)->con->dst_addr)
#else
#define H2_OF(con)          ((h2con *)(con)->hx)
#define CLIENT_ADDRESS(r)   ((r)->dst_addr)
#endif

/* the last member of struct connection, so that the module ABI holds */
typedef struct li_hp_client {
    struct hp_session session;
    void *ssl;          /* set by mod_openssl */
    int running;        /* inside li_hp_reenter() */
    struct li_hp_loan *loans;
    /* a pointer, as lighttpd's unit tests link reqpool.c without the adapter */
    void (*end_loan)(request_st *r);
} li_hp_client;

/* returns 1, and sets *pid_fd, if this process comes from li_hp_restart() */
int li_hp_init (volatile int *pid_fd);
int li_hp_restarted (void);
void li_hp_before_workers (server *srv);
void li_hp_seal (server *srv);

/* runs the program again, keeping the sockets; returns only if it cannot */
void li_hp_restart (server *srv, int pid_fd);

connection * li_hp_new_connection (server *srv, connection *(*make)(server *));

/* returns 1 if it has run handler for con; handler must then return */
int li_hp_reenter (connection *con, void (*handler)(connection *));

/* hp_fork() for a request that mod_extforward has not seen yet */
enum hp_result li_hp_fork_early (const char *patch, request_st *r);

/* lets mod_extforward name the client now */
void li_hp_find_client (request_st *r);

/* matches a new request against the traps */
void li_hp_trap (request_st *r);

/* frees all that the connection has; only for hp_on_dismantle() */
void li_hp_dismantle (struct hp_session *session);

/* in a decoy: an event loop with one connection in it */
int li_hp_restart_loop (server *srv);
void li_hp_tick (server *srv);
void li_hp_serve_only (connection *con);
int li_hp_adopt (int fd, const struct sockaddr *client, const struct sockaddr *local, int tls);

int li_hp_has_loan (const request_st *r);

/* follows http_response_prepare(), and keeps the body if the request is lent */
handler_t li_hp_prepared (request_st *r, handler_t rc);

/* whether production's answer is whole, and waits for the decoy's */
int li_hp_only_waits (const request_st *r);

/* waits for a decoy's answer if one is due, or else calls fixed */
handler_t li_hp_choose_answer (request_st *r, handler_t (*fixed)(request_st *));

const buffer * li_hp_request_line (const request_st *r);
void li_hp_describe (void *request, struct hp_loan *loan);
int li_hp_copy_body (request_st *r, struct hp_loan *loan);
void li_hp_set_answer (request_st *r, const struct hp_answer *answer);
void li_hp_lend_written (request_st *r);

extern const struct hp_adapter li_hp_adapter;
extern const struct hp_lender li_hp_lender;
extern server *li_hp_server;

#endif
