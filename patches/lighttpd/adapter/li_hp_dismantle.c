/*
 * li_hp_dismantle - lighttpd has no pools, so a connection's own memory is
 * what the server frees when it closes
 */
#include "first.h"

#include "li_hp.h"

#include <stddef.h>

#include "base.h"
#include "chunk.h"
#include "connections.h"
#include "h2.h"
#include "plugins.h"
#include "reqpool.h"
#include "response.h"

/* A request without a status is not logged, so no shared buffer is replaced. */
static void li_hp_abandon (request_st * const r) {
    r->http_status = 0;
    r->state = CON_STATE_ERROR;
}

static void li_hp_retire_h2 (connection * const con, h2con * const h2c) {
    for (uint32_t i = 0; i < h2c->rused; ++i)
        li_hp_abandon(h2c->r[i]);
    h2c->sent_goaway = H2_E_CONNECT_ERROR;
  #if LIGHTTPD_VERSION_ID < 0x10446 /* 1.4.70 */
    h2_retire_con(&con->request, con);
  #else
    con->fn->process_streams(con, NULL, NULL);
  #endif
}

void li_hp_dismantle (struct hp_session * const session) {
    connection * const con =
      (connection *)((char *)session - offsetof(connection, hp.session));
    server * const srv = con->srv;
    if (con->fd < 0) return;

    hp_claim(con->fdn);
    hp_claim_tls(con->hp.ssl);
    li_hp_abandon(&con->request);
    if (H2_OF(con)) li_hp_retire_h2(con, H2_OF(con));
    plugins_call_handle_connection_close(con);

    con->next = NULL;
    srv->conns_pool = con;
    connections_pool_clear(srv);
    request_pool_free();
    chunkqueue_chunk_pool_clear();
}
