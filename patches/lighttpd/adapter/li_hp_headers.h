/*
 * li_hp_headers - inline, as lighttpd's unit tests link reqpool.c without the adapter
 */
#ifndef LI_HP_HEADERS_H
#define LI_HP_HEADERS_H

#include "base.h"

static inline void li_hp_note_headers (const request_st * const r) {
    for (uint32_t i = 0; i < r->rqst_headers.used; ++i) {
        const buffer * const name = &r->rqst_headers.data[i]->key;
        hp_session_header(&r->con->hp.session, BUF_PTR_LEN(name));
    }
}

#endif
