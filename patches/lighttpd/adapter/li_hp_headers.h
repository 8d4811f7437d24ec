/*
 * li_hp_headers - inline, as lighttpd's unit tests link request.c without the adapter
 */
#ifndef LI_HP_HEADERS_H
#define LI_HP_HEADERS_H

#include "base.h"

/* Before any module runs: mod_proxy adds a proxy's headers to the request.
 * Only the unit tests have requests without a connection. */
static inline void li_hp_note_headers (const request_st * const r) {
    for (uint32_t i = 0; r->con && i < r->rqst_headers.used; ++i) {
        const buffer * const name = &r->rqst_headers.data[i]->key;
        hp_session_header(&r->con->hp.session, BUF_PTR_LEN(name));
    }
}

#endif
