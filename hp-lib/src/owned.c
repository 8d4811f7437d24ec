#include "owned.h"

#include "heap.h"
#include "owners.h"
#include "process.h"
#include "state.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DISMANTLE_MS 5000
#define MAX_TLS_REFERENCES 16

/* Set only in the fork that dismantles. */
static struct {
    const struct range_list *made;
    bool *claimed; /* one for each of `made` */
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

static void leave_quietly(int signal)
{
    _exit(1);
}

/* A server would log a child that died of a signal. */
static bool catch_faults(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGALRM};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        sigaction(signals[i], &(struct sigaction){.sa_handler = leave_quietly}, NULL);
        sigaddset(&caught, signals[i]);
    }
    alarm(DISMANTLE_MS / 1000);
    return sigprocmask(SIG_UNBLOCK, &caught, NULL) == 0;
}

static bool holds(const struct mapping *mapping, const void *address)
{
    return (uintptr_t)address - mapping->start < mapping->end - mapping->start;
}

#define ALLOW(call)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/*
 * After this, nothing that the server's code does can reach production or the disk. The calls that
 * are left send a difference, and all of the server's descriptors are closed.
 */
static bool cut_off(const struct maps *maps)
{
    for (const struct mapping *each = maps->items; each < maps->items + maps->count; each++)
        if (each->kind == MAPPING_SHARED && !holds(each, findings.claimed) &&
            !holds(each, state.changes.ranges) &&
            munmap((void *)each->start, each->end - each->start) != 0)
            return false;
    struct sock_filter few_calls[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(SYS_exit_group),
        ALLOW(SYS_pwritev),
        ALLOW(SYS_sendmsg),
        ALLOW(SYS_poll),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {sizeof few_calls / sizeof *few_calls, few_calls};
    return catch_faults() && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) == 0;
}

/* Leaves the connection's memory in ruins. */
static bool dismantle(struct hp_session *session, const struct range_list *made, bool *claimed,
                      const struct maps *maps)
{
    findings.made = made;
    findings.claimed = claimed;
    if (!maps || !cut_off(maps))
        return false;
    heap_phase = HEAP_FORKED;
    heap_instead_of_free = note_claim;
    state.dismantle(session);
    free_tls();
    return true;
}

static bool dismantle_in_fork(struct hp_session *session, const struct range_list *made,
                              bool *claimed)
{
    int pidfd;
    pid_t child = process_fork(0, &pidfd);
    if (child == 0)
        _exit(dismantle(session, made, claimed, maps_read()) ? 0 : 1);
    return child > 0 && process_reap(pidfd, DISMANTLE_MS) == 0;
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

bool made_list(struct range_list *made, const struct hp_session *session,
               const struct range_list *mapped)
{
    if (!range_list_init(made, OWNED_MAX_BLOCKS) || !owners_each(session->owner, add_start, made))
        return false;
    /* A stale entry may have any size, or lie where nothing is mapped. */
    size_t listed = made->count;
    made->count = 0;
    for (size_t i = 0; i < listed; i++) {
        uintptr_t start = made->items[i].start;
        const struct range *mapping = range_list_find(mapped, start - HEAP_HEADER_BYTES);
        size_t size = mapping ? heap_block_size((void *)start) : 0;
        bool overlaps = made->count > 0 && made->items[made->count - 1].end > start;
        if (size > 0 && size <= mapping->end - start && !overlaps)
            range_list_add(made, start, start + size);
    }
    return true;
}

const bool *owned_among(const struct range_list *made, const struct range_list *blocks,
                        struct hp_session *session, const struct maps *maps)
{
    bool *claimed = map_scratch(made->count + blocks->count + 1);
    if (!claimed || !dismantle(session, made, claimed, maps))
        return NULL;
    bool *owned = claimed + made->count;
    for (size_t i = 0; i < blocks->count; i++) {
        const void *block = (void *)blocks->items[i].start;
        owned[i] = *claim_on(block) || owners_claimed(block);
    }
    return owned;
}
