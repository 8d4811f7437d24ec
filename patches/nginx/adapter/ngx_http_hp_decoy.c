
/* The decoy's side: an event loop with one client in it. */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


/* slots for the decoy's connections to its stand-in back ends */
#define NGX_HTTP_HP_SPARE_SLOTS  256


static ngx_connection_t   *ngx_http_hp_client;
static ngx_atomic_uint_t   ngx_http_hp_client_number;


/* The baseline's free list runs through the client's slot. */

static void
ngx_http_hp_reset_slots(ngx_cycle_t *cycle)
{
    ngx_uint_t         i;
    ngx_connection_t  *c;

    cycle->free_connections = NULL;
    cycle->free_connection_n = 0;

    for (i = 0; i < ngx_min(cycle->connection_n, NGX_HTTP_HP_SPARE_SLOTS); i++) {
        c = &cycle->connections[i];

        if (c->fd == (ngx_socket_t) -1) {
            ngx_free_connection(c);
        }
    }

    /* nginx closes idle clients when few slots are free */
    cycle->free_connection_n = cycle->connection_n;

    ngx_queue_init(&cycle->reusable_connections_queue);
    cycle->reusable_connections_n = 0;
}


static void
ngx_http_hp_restart_clock(ngx_cycle_t *cycle)
{
    ngx_core_conf_t   *ccf;
    struct itimerval   itv;

    ccf = (ngx_core_conf_t *) ngx_get_conf(cycle->conf_ctx, ngx_core_module);

    itv.it_value.tv_sec = ccf->timer_resolution / 1000;
    itv.it_value.tv_usec = (ccf->timer_resolution % 1000) * 1000;
    itv.it_interval = itv.it_value;

    (void) setitimer(ITIMER_REAL, &itv, NULL);

    ngx_time_update();
}


/* The master made the temporary folders on the host only. */

void
ngx_http_hp_create_paths(void)
{
    ngx_uint_t    i;
    ngx_path_t  **path;

    path = ngx_cycle->paths.elts;

    for (i = 0; i < ngx_cycle->paths.nelts; i++) {
        (void) ngx_create_dir(path[i]->name.data, 0700);
    }
}


ngx_int_t
ngx_http_hp_restart_loop(void)
{
    ngx_cycle_t  *cycle;

    cycle = (ngx_cycle_t *) ngx_cycle;

    ngx_pid = ngx_getpid();
    ngx_use_accept_mutex = 0;
    ngx_http_hp_restart_clock(cycle);

    ngx_http_hp_create_paths();
    ngx_http_hp_reset_slots(cycle);

    ngx_queue_init(&ngx_posted_accept_events);
    ngx_queue_init(&ngx_posted_next_events);
    ngx_queue_init(&ngx_posted_events);
    (void) ngx_event_timer_init(cycle->log);

    ngx_done_events(cycle);

    return ngx_event_actions.init(cycle, 0);
}


void
ngx_http_hp_set_client(ngx_connection_t *c)
{
    ngx_http_hp_client = c;
    ngx_http_hp_client_number = c->number;
    c->reusable = 0;
}


static void
ngx_http_hp_restore_events(ngx_array_t *pending)
{
    ngx_uint_t    i;
    ngx_event_t  *ev, **p;

    p = pending->elts;

    for (i = 0; i < pending->nelts; i++) {
        ev = p[i];

        if (ev->timer_set) {
            ngx_rbtree_insert(&ngx_event_timer_rbtree, &ev->timer);
        }

        if (ev->posted) {
            ev->posted = 0;
            ngx_post_event(ev, &ngx_posted_events);
        }
    }
}


int
ngx_http_hp_resume(void *request, void *saved)
{
    ngx_uint_t         reading, writing;
    ngx_connection_t  *c;

    if (ngx_http_hp_restart_loop() != NGX_OK) {
        return -1;
    }

    c = ngx_http_hp_connection(request);
    ngx_http_hp_set_client(c);
    ngx_http_hp_restore_events(saved);

    reading = c->read->active;
    writing = c->write->active;
    c->read->active = 0;
    c->write->active = 0;

    if ((reading
         && ngx_add_event(c->read, NGX_READ_EVENT, NGX_CLEAR_EVENT) != NGX_OK)
        || (writing
            && ngx_add_event(c->write, NGX_WRITE_EVENT, NGX_CLEAR_EVENT)
               != NGX_OK))
    {
        return -1;
    }

    return 0;
}


void
ngx_http_hp_serve(void)
{
    ngx_connection_t  *c;

    c = ngx_http_hp_client;

    /* production's loop would have run these before it slept again */
    ngx_event_process_posted((ngx_cycle_t *) ngx_cycle, &ngx_posted_events);

    while (c->fd != (ngx_socket_t) -1 && c->number == ngx_http_hp_client_number)
    {
        ngx_process_events_and_timers((ngx_cycle_t *) ngx_cycle);
    }
}
