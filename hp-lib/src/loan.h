/* Production's side of a lent request. hp.h has the calls for the adapter. */
#pragma once

#include "question.h"

/* What a trap's loan goes by, beside its Ask. */
struct trap_terms {
    /* The site answers 200 where it has no page. */
    bool answers_all;
    /* No decoy will answer, so the request is only reported. */
    bool stays;
    uint64_t token_salt;
};

/* Returns whether the adapter holds the loan. If not, a honey-patch's attempt has been reported. */
bool loan_offer(void *request, struct question *question, const struct trap_terms *trap);

/* Has the adapter show each of the request's headers, and lends nothing. */
typedef void header_visitor(void *context, struct hp_text name, struct hp_text value);
void loan_show_headers(void *request, header_visitor *visit, void *context);
