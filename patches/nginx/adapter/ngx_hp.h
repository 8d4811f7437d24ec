
/* The hooks that nginx's core calls.  They tell libhp whose work is running. */


#ifndef _NGX_HP_H_INCLUDED_
#define _NGX_HP_H_INCLUDED_


#include <hp.h>


/* One per connection slot.  It is kept apart so that the module ABI holds. */

typedef struct {
    struct hp_session   session;   /* must be first */
    ngx_atomic_uint_t   number;
    ngx_uint_t          detached;  /* unsigned  detached:1; */
} ngx_hp_client_t;


void ngx_hp_init(ngx_log_t *log);
void ngx_hp_before_workers(ngx_cycle_t *cycle);
void ngx_hp_seal(ngx_cycle_t *cycle);

/* These note where a secret lies.  It is read when a worker is sealed. */
ngx_int_t ngx_hp_pass_phrase(ngx_conf_t *cf, u_char *data, size_t len);
ngx_int_t ngx_hp_ticket_key(ngx_conf_t *cf, u_char *hmac_key, u_char *aes_key,
    size_t file_size);
void ngx_hp_declare_secrets(ngx_cycle_t *cycle);

void ngx_hp_accepting(ngx_connection_t *c);
void ngx_hp_accepted(ngx_connection_t *c);

/* NULL for listeners, upstream connections and the like */
ngx_hp_client_t *ngx_hp_client(ngx_connection_t *c);
ngx_uint_t ngx_hp_detached(ngx_connection_t *c);

void ngx_hp_dispatch(ngx_event_t *ev);
ngx_uint_t ngx_hp_reenter(ngx_connection_t *c, void (*handler)(ngx_event_t *),
    ngx_event_t *ev);
void ngx_hp_run_shared(void (*handler)(ngx_cycle_t *), ngx_cycle_t *cycle);

/* While this pool lives, its connection cannot move. */
void ngx_hp_pin(ngx_pool_t *pool, const char *reason);
void ngx_hp_pinned(void *reason);


#endif /* _NGX_HP_H_INCLUDED_ */
