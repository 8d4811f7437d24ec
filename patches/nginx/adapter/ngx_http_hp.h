
/* The hooks that nginx's HTTP code calls, and what honey-patches may use. */


#ifndef _NGX_HTTP_HP_H_INCLUDED_
#define _NGX_HTTP_HP_H_INCLUDED_


#include <ngx_http_hp_loan.h>


typedef struct {
    ngx_str_t  name;                       /* empty unless the server poses */
    ngx_str_t  line;                       /* of an HTTP/1.x answer */
    ngx_str_t  tail;                       /* of an error page, or empty */
} ngx_http_hp_banner_t;


void ngx_http_hp_init_banner(ngx_log_t *log);
ngx_int_t ngx_http_hp_add_banner(ngx_http_request_t *r);

ngx_uint_t ngx_http_hp_reenter(ngx_event_t *ev, ngx_event_handler_pt handler);
void ngx_http_hp_note_headers(ngx_http_request_t *r);
void ngx_http_hp_note_forwarded(ngx_http_request_t *r);
void ngx_http_hp_note_v2_input(ngx_connection_t *c, u_char *buffer, size_t size,
    u_char *end);

/* the address that the location takes, or would take, the client to have */
struct sockaddr *ngx_http_realip_look_ahead(ngx_http_request_t *r);

/* hp_fork() for a hook that one request can reach several times */
enum hp_result ngx_http_hp_fork_once(const char *patch, ngx_http_request_t *r);

/*
 * The same, for flaws whose fix rejects nothing.  Returns 1 if the connection
 * has left; the request is then finalized.
 */
ngx_uint_t ngx_http_hp_divert(const char *patch, ngx_http_request_t *r);

/* defined in the folders of CVE-2017-7529 and CVE-2009-3898 */
ngx_uint_t ngx_http_hp_range_overflows(ngx_http_request_t *r);
ngx_uint_t ngx_http_hp_dav_leaves_root(ngx_http_request_t *r, u_char *p,
    u_char *last, ngx_str_t *duri);

ngx_int_t ngx_http_hp_warm_up(ngx_cycle_t *cycle);
void ngx_http_hp_create_paths(void);
ngx_int_t ngx_http_hp_restart_loop(void);
void ngx_http_hp_set_client(ngx_connection_t *c);
int ngx_http_hp_resume(void *request, void *saved);
void ngx_http_hp_serve(void);

int ngx_http_hp_adopt(int s, const struct sockaddr *client,
    const struct sockaddr *local, int tls);


extern const struct hp_adapter  ngx_http_hp_adapter;
extern ngx_http_hp_banner_t     ngx_http_hp_banner;


#endif /* _NGX_HTTP_HP_H_INCLUDED_ */
