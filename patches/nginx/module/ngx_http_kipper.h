
/* What the adapter's files get from a honey-patched core, for a stock one. */


#ifndef _NGX_HTTP_KIPPER_H_INCLUDED_
#define _NGX_HTTP_KIPPER_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include <ngx_http_hp_loan.h>


/* no connection moves, so nothing is pinned, and memory has no owners */
#define ngx_hp_pin(pool, reason)
#define ngx_hp_reenter(c, handler, ev)  0

#define ngx_http_realip_look_ahead(r)   ((r)->connection->sockaddr)


#endif /* _NGX_HTTP_KIPPER_H_INCLUDED_ */
