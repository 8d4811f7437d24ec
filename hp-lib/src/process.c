#include "process.h"

#include "hp.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A parked child ends by itself well before this. */
#define LONGEST_CHILD_MS (11 * 60 * 1000)
#define OUTLIVE_MS 1000

pid_t process_fork(int exit_signal, int *pidfd)
{
    return (pid_t)syscall(SYS_clone, CLONE_PIDFD | exit_signal, NULL, pidfd, NULL, 0);
}

int process_reap(int pidfd, int timeout_ms)
{
    if (!wait_readable(pidfd, timeout_ms))
        syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
    siginfo_t end = {0};
    while (waitid(P_PIDFD, (id_t)pidfd, &end, WEXITED | __WALL) < 0 && errno == EINTR)
        continue;
    close(pidfd);
    return end.si_code == CLD_EXITED ? end.si_status : -1;
}

static void *reap_in_thread(void *pidfd)
{
    process_reap((int)(intptr_t)pidfd, LONGEST_CHILD_MS);
    return NULL;
}

void process_reap_later(int pidfd)
{
    pthread_t thread;
    uint64_t previous = hp_enter(NULL);
    if (pthread_create(&thread, NULL, reap_in_thread, (void *)(intptr_t)pidfd) == 0)
        pthread_detach(thread);
    else
        process_reap(pidfd, 0);
    hp_leave(previous);
}

static struct {
    pid_t parent, child;
    long long until_ms;
} latest;

void process_outlive(pid_t child)
{
    __atomic_store_n(&latest.parent, getpid(), __ATOMIC_RELAXED);
    __atomic_store_n(&latest.child, child, __ATOMIC_RELAXED);
    __atomic_store_n(&latest.until_ms, monotonic_ms() + OUTLIVE_MS, __ATOMIC_RELAXED);
}

__attribute__((destructor)) void hp_before_exit(void)
{
    long long left_ms = latest.until_ms - monotonic_ms();
    if (latest.parent != getpid() || left_ms <= 0)
        return;
    int pidfd = (int)syscall(SYS_pidfd_open, latest.child, 0);
    if (pidfd >= 0) {
        wait_readable(pidfd, (int)left_ms);
        close(pidfd);
    }
}
