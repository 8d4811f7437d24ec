#include "owned.h"

#include "heap.h"
#include "maps.h"
#include "owners.h"
#include "process.h"
#include "state.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DISMANTLE_MS 5000
#define MAX_TLS_REFERENCES 16

/* Set only in the fork that dismantles. */
static struct {
    const struct range_list *made;
    bool *claimed; /* one for each of `made`, shared with the parent */
    SSL *tls;
    SSL_SESSION *tls_session;
} findings;

/* Null unless the session made this very block. */
static bool *claim_on(const void *block)
{
    const struct range_list *made = findings.made;
    size_t index = range_list_search(made, (uintptr_t)block);
    bool found = index < made->count && made->items[index].start == (uintptr_t)block;
    return found ? &findings.claimed[index] : NULL;
}

static void note_claim(const void *block)
{
    bool *claimed = claim_on(block);
    if (claimed)
        *claimed = true;
}

static bool awaits_claim(const void *block)
{
    const bool *claimed = claim_on(block);
    return claimed && !*claimed;
}

void hp_claim(const void *block)
{
    if (findings.made)
        note_claim(block);
    else
        heap_claim(block);
}

void hp_claim_tls(void *tls)
{
    if (!findings.made || !tls)
        return;
    findings.tls = tls;
    findings.tls_session = SSL_get_session(tls);
    /* Freeing an open connection would take its session out of the server's shared cache. */
    SSL_set_shutdown(tls, SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN);
}

/* A cache may hold the session too, but only a client that knows its secret can use it. */
static void free_tls(void)
{
    if (awaits_claim(findings.tls))
        SSL_free(findings.tls);
    for (int i = 0; i < MAX_TLS_REFERENCES && awaits_claim(findings.tls_session); i++)
        SSL_SESSION_free(findings.tls_session);
}

/* After this, nothing that the server's code does can reach production or the disk. */
static bool cut_off(void)
{
    struct maps *maps = maps_read();
    if (!maps)
        return false;
    for (size_t i = 0; i < maps->count; i++) {
        const struct mapping *mapping = &maps->items[i];
        if (mapping->kind == MAPPING_SHARED && mapping->start != (uintptr_t)findings.claimed &&
            munmap((void *)mapping->start, mapping->end - mapping->start) != 0)
            return false;
    }
    struct sock_filter only_exit[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {sizeof only_exit / sizeof *only_exit, only_exit};
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) == 0;
}

static bool dismantle_in_fork(struct hp_session *session, const struct range_list *made,
                              bool *claimed)
{
    int pidfd;
    pid_t child = process_fork(0, &pidfd);
    if (child != 0)
        return child > 0 && process_reap(pidfd, DISMANTLE_MS) == 0;

    findings.made = made;
    findings.claimed = claimed;
    if (!cut_off())
        _exit(1);
    heap_phase = HEAP_FORKED;
    heap_instead_of_free = note_claim;
    state.dismantle(session);
    free_tls();
    _exit(0);
}

/* Its size can wait: a library that calls glibc's own free leaves stale entries in the table. */
static bool add_start(void *block, void *made)
{
    return range_list_add(made, (uintptr_t)block, (uintptr_t)block + 1);
}

bool owned_list(struct range_list *owned, struct hp_session *session)
{
    if (!range_list_init(owned, OWNED_MAX_BLOCKS) || !owners_each(session->owner, add_start, owned))
        return false;
    size_t made_count = owned->count;
    bool *claimed =
        mmap(NULL, made_count + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (claimed == MAP_FAILED || (state.dismantle && !dismantle_in_fork(session, owned, claimed)))
        return false;

    owned->count = 0;
    for (size_t i = 0; i < made_count; i++) {
        uintptr_t start = owned->items[i].start;
        if (claimed[i] || owners_claimed((void *)start) || !state.dismantle)
            range_list_add(owned, start, start + heap_block_size((void *)start));
    }
    munmap(claimed, made_count + 1);
    return true;
}
