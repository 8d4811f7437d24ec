/* What the controller is told of an attempt. */
#pragma once

#include "plan.h"

/* A request, and the addresses that it points to. */
struct question {
    Hp__Request request;
    Hp__Ask ask;
    Hp__Hello worker;
    struct sockaddr_storage peer, local;
};

/* The question points into the plan, and to what that points to. */
void question_describe(struct question *question, const struct hp_plan *plan,
                       const struct hp_session *session, const char *patch);

/* Makes it one for which the worker waits for no verdict. */
void question_set_obstacle(struct question *question, const char *obstacle);

/* For a request that can only be lent: fills in the plan too. */
void question_prepare(struct question *question, struct hp_plan *plan, void *request,
                      const char *patch);
