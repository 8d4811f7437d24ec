/* What the controller has said by the link beside its socket. Without one, it is asked. */
#pragma once

#include <stdbool.h>

struct policy {
    bool moves_tools, moves_browsers, lends;
};

struct policy policy_read(void);
