#include "policy.h"

#include "state.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct policy policy_read(void)
{
    char path[sizeof state.controller.sun_path + sizeof ".admits"], whom[32] = "";
    (void)snprintf(path, sizeof path, "%s.admits", state.controller.sun_path);
    if (readlink(path, whom, sizeof whom - 1) < 0)
        return (struct policy){true, true, false};
    bool anybody = strcmp(whom, "nobody") != 0;
    return (struct policy){anybody, anybody && strncmp(whom, "tools", strlen("tools")) != 0,
                           strstr(whom, ",lending") != NULL};
}
