/* Production's side of a lent request. hp.h has the calls for the adapter. */
#pragma once

#include "question.h"

/* Returns whether the adapter holds the loan. If not, an attempt has been reported. */
bool loan_offer(void *request, struct question *question);
