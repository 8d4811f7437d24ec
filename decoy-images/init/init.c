/*
 * Process 1 of a decoy. Standard input is a SOCK_SEQPACKET socket, on which the controller sends
 * the seccomp filter, then "UID GID COMMAND" for each back-end program, then EOF. A line that comes
 * with a socket has no command, and starts runner.c on that. Init answers the filter and the EOF
 * with one byte each. From then on it only keeps the container alive and has the kernel reap its
 * orphans.
 */
#include "runner.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool load_filter(void)
{
    static struct sock_filter instructions[BPF_MAXINSNS];
    ssize_t size = read(STDIN_FILENO, instructions, sizeof instructions);
    struct sock_fprog program = {(unsigned short)((size_t)size / sizeof *instructions),
                                 instructions};
    return size > 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* Standard input becomes `input`, unless that is -1. */
static bool leave_controller(int input)
{
    int null = open("/dev/null", O_RDWR);
    return dup2(input < 0 ? null : input, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
           dup2(null, STDERR_FILENO) >= 0 && close_range(STDERR_FILENO + 1, ~0U, 0) == 0;
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capset, &header, none) == 0;
}

static ssize_t read_line(struct iovec line, int *socket)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof *socket)];
    } rights = {.space = {0}};
    struct msghdr message = {
        .msg_iov = &line, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    const ssize_t size = recvmsg(STDIN_FILENO, &message, 0);
    *socket = -1;
    if (rights.header.cmsg_len == CMSG_LEN(sizeof *socket))
        memcpy(socket, CMSG_DATA(&rights.header), sizeof *socket);
    return size;
}

static bool start_program(char *line, int socket)
{
    uid_t uid = (uid_t)strtoul(line, &line, 10);
    gid_t gid = (gid_t)strtoul(line, &line, 10);
    pid_t child = fork();
    if (child != 0)
        return child > 0;
    if (!leave_controller(socket) || setsid() < 0 || setgroups(1, &gid) != 0 || setgid(gid) != 0 ||
        setuid(uid) != 0 || !drop_capabilities())
        _exit(1);
    if (socket >= 0)
        run_php_on_request();
    else
        execl("/bin/sh", "sh", "-c", line, (char *)NULL);
    _exit(1);
}

int main(void)
{
    static char line[4096];
    ssize_t size;
    int socket;

    if (clearenv() != 0 || setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 1) != 0 ||
        !load_filter() || write(STDIN_FILENO, "", 1) != 1)
        return 1;
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++)
        continue;
    while ((size = read_line((struct iovec){line, sizeof line - 1}, &socket)) > 0) {
        line[size] = '\0';
        if (!start_program(line, socket))
            return 1;
    }
    if (size < 0 || !drop_capabilities() || signal(SIGCHLD, SIG_IGN) == SIG_ERR ||
        write(STDIN_FILENO, "", 1) != 1 || !leave_controller(-1))
        return 1;
    for (;;)
        pause();
}
