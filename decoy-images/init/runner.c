/*
 * Runs the PHP of traps. Each datagram is a CGI program's environment, with a NUL after each
 * variable, and comes with the sockets for its input and its output.
 */
#include "runner.h"

#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_ENVIRONMENT_BYTES (192 << 10)
#define MAX_VARIABLES 256

static void run_php(char *text, size_t size, const int streams[2])
{
    char *environment[MAX_VARIABLES + 1] = {0};
    for (size_t count = 0, at = 0; at < size && count < MAX_VARIABLES; at += strlen(text + at) + 1)
        environment[count++] = text + at;
    if (signal(SIGCHLD, SIG_DFL) != SIG_ERR && dup2(streams[0], STDIN_FILENO) >= 0 &&
        dup2(streams[1], STDOUT_FILENO) >= 0)
        execve("/usr/bin/php-cgi", (char *[]){"php-cgi", NULL}, environment);
    _exit(1);
}

static bool take_request(void)
{
    static char text[MAX_ENVIRONMENT_BYTES + 1];
    int streams[2];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof streams)];
    } rights = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){text, MAX_ENVIRONMENT_BYTES},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    const ssize_t size = recvmsg(STDIN_FILENO, &message, MSG_CMSG_CLOEXEC);
    if (size <= 0 || rights.header.cmsg_len != CMSG_LEN(sizeof streams))
        return false;
    memcpy(streams, CMSG_DATA(&rights.header), sizeof streams);
    text[size] = '\0';
    /* If this fails, the request's sockets close without an answer. */
    if (fork() == 0)
        run_php(text, (size_t)size, streams);
    close(streams[0]);
    close(streams[1]);
    return true;
}

void run_php_on_request(void)
{
    (void)prctl(PR_SET_NAME, "php-fpm");
    (void)signal(SIGCHLD, SIG_IGN);
    while (take_request())
        continue;
}
