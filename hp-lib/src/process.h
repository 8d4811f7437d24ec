/* Forks that run none of the server's or glibc's fork handlers, and so take no lock. */
#pragma once

#include "waiting.h"

#include <sys/types.h>

/* Returns as fork does. With an `exit_signal` of 0, the server's own waits never see the child. */
pid_t process_fork(int exit_signal, int *pidfd);

/* Reaps the child, killing it after `timeout_ms`. Closes `pidfd`. Returns its exit code, or -1. */
int process_reap(int pidfd, int timeout_ms);

/* Does the same in a thread of its own. */
void process_reap_later(int pidfd);

/*
 * Holds up this process's exit until the child has ended, for at most a second from now. The
 * controller takes only a child whose parent it can see.
 */
void process_outlive(pid_t child);
