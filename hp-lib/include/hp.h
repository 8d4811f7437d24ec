/*
 * libhp: moves one connection of a web server into a decoy, or lends it one request. This header is
 * the manual.
 *
 * A honey-patch is a security fix plus one call:
 *
 *     if (exploit_detected) {
 *         hp_fork("CVE-2018-19052", request);
 *         hp_skip(return 403);
 *     }
 *
 * Everything else here is for the adapter, which is written once per server. Its calls, in order:
 *
 *     hp_init             first thing in main, before any key is loaded
 *     hp_on_dismantle     right after it
 *     hp_on_lend          likewise
 *     hp_before_workers   in the master, once each configuration is loaded
 *     hp_module           in each worker, for each module
 *     hp_seal             in each worker, before it accepts a connection
 *     hp_session_init     for each accepted connection
 *     hp_run              around all work done for that connection
 *     hp_before_exit      in a worker that leaves by _exit
 *
 * A decoy's memory is the sealed baseline, blocks that the connection owns, and the stack below
 * hp_run. A connection owns a block if it made it, and the adapter has also claimed it. All else
 * is zero, so an adapter's oversight tends to crash a decoy rather than leak into it. To know
 * both, libhp wraps glibc's malloc family and read-write locks: link it into the executable, ahead
 * of libc.
 *
 * The environment at hp_init can set HP_SOCKET (default /run/kipper/workers.sock) and
 * HP_TIMEOUT_MS (1 to 10000, default 50). No setting can make production act as a decoy.
 *
 * Start-up calls are not thread-safe; all others are. The library never prints. It ends only
 * processes that it forked, and aborts on a double free as glibc does. x86-64 Linux only.
 */
#ifndef HP_H
#define HP_H

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Honey-patches ---- */

enum hp_result {
    HP_REJECT,   /* Reject the request as the fix does. If it is lent, the adapter sees to that. */
    HP_DETACHED, /* A decoy has the connection. Reject as well; the client will not see it. */
    HP_DECOY,    /* This is the decoy. Carry on as the unfixed code did. */
};

/*
 * Asks the controller to move the current connection into a decoy. `patch` names the flaw and
 * `request` goes to the adapter. Waits at most HP_TIMEOUT_MS for the answer and as long again
 * for the fork. While the controller is slow or the source floods, it reports without waiting.
 * Where the connection must stay, it offers the adapter a loan, and does not wait for that.
 *
 * HP_DECOY needs both a word that the controller writes into a restored image and its message
 * that the decoy is confined. Inside a decoy the call returns at once: HP_DECOY, or HP_REJECT if
 * the admin has switched that patch off.
 */
enum hp_result hp_fork(const char *patch, void *request);

/* Follows hp_fork, and runs the fix's rejection unless that call returned HP_DECOY. */
#define hp_skip(statement)                                                                         \
    do {                                                                                           \
        if (!hp_granted()) {                                                                       \
            statement;                                                                             \
        }                                                                                          \
    } while (0)

/* Whether the latest hp_fork returned HP_DECOY. Never true in production. */
int hp_granted(void);

/* Whether this is a decoy with `patch` switched on. For flaws that were fixed in several places. */
int hp_flaw_open(const char *patch);

int hp_in_decoy(void);

/* ---- Start-up ---- */

enum hp_status {
    HP_OK,
    HP_ERROR_USAGE,   /* called out of order, or with a bad argument */
    HP_ERROR_SETTING, /* HP_SOCKET or HP_TIMEOUT_MS is not valid */
    HP_ERROR_LIMIT,   /* a limit stated here was passed */
    HP_ERROR_SYSTEM,  /* a system call failed, or /proc is not mounted */
    HP_ERROR_MALLOC,  /* another library has replaced malloc */
    HP_ERROR_KEY,     /* a private key cannot be read, and so cannot be searched for */
};

/* A sentence for the log. After any error the server works on as an ordinarily fixed one. */
const char *hp_status_text(enum hp_status status);

struct hp_plan;
struct hp_session;

struct hp_adapter {
    size_t size; /* sizeof(struct hp_adapter) */

    /* Bytes of stack between hp_run and the deepest hp_fork, at most 256 KiB. */
    size_t stack_depth;

    /* Nonzero if the worker reaps children that it does not know. If zero, a thread does it. */
    int reaps_children;

    /* Production, before anything is asked: describe the connection with hp_plan_*. */
    void (*prepare)(void *request, struct hp_plan *plan);

    /*
     * Production, after the fork: take the socket out of the poller, and see that input which
     * was already read is not acted on. libhp then puts a dead socket under its number.
     */
    void (*release)(void *request);

    /*
     * Decoy, before hp_fork returns: globals are as they were at hp_seal, and descriptors of that
     * time lead to /dev/null. Rebuild the event loop around this connection. Returns 0 or -1.
     */
    int (*resume)(void *request, void *saved);

    /* Decoy, in place of returning from hp_run: serve the connection to its end. */
    void (*serve)(void);
};

/* `adapter` must stay valid for the life of the process. */
enum hp_status hp_init(const struct hp_adapter *adapter);

/*
 * Says how to tell a connection's own memory from what it merely made first, such as a shared
 * buffer. Before each hand-off, `dismantle` runs in a throw-away fork, where the server's
 * descriptors and shared mappings are gone and nothing can be opened. What it frees or gives to
 * hp_claim is claimed. It must take no mutex, and finish within 5 s. An adapter that calls this
 * must also call hp_module and hp_plan_session.
 *
 * Without this call a connection owns all that it made, which can hold other clients' data, and
 * each hand-off is a checkpoint.
 */
enum hp_status hp_on_dismantle(void (*dismantle)(struct hp_session *session));

/*
 * Optional: `get_ready` runs in each warm decoy that has a template, before any connection comes,
 * for slow work such as making folders. It must not allocate or change the process's memory, and
 * hp_adapter.resume must do that work too, as a decoy may have no template.
 */
enum hp_status hp_on_warm_decoy(void (*get_ready)(void));

/*
 * Names a loaded module by any address inside it; one that is built in is passed over. The
 * controller admits nobody while a module is neither covered nor accepted. At most 512.
 */
enum hp_status hp_module(const void *address);

/*
 * Copies the shared mappings that are new since the last call, while no worker has written to
 * them (at most 4,096), and makes OpenSSL build now what it would build on first use. A decoy gets
 * these copies, with zeros for a read-only one. Any later shared mapping is absent from it.
 * It also begins a generation: the workers inherit one shared mapping and two sockets of libhp's.
 */
enum hp_status hp_before_workers(void);

/*
 * Takes the baseline (at most 256 MiB, within 10 s) in a short-lived fork. There it first
 * destroys every private key and ticket key that OpenSSL holds, and every private key in PEM text.
 * Call it before threads start, or while they are idle. A process can be sealed once: later its
 * globals hold clients' data.
 *
 * The generation's first worker shares its baseline with the others, which wait up to 3 s for it
 * and keep only their changes to it. With hp_on_dismantle, it also leaves a parked orphan, named
 * hp-template, from which decoys are restored ahead of time. That ends with the generation.
 */
enum hp_status hp_seal(void);

/*
 * Declares key material that OpenSSL does not hold, such as a ticket key read from a file: from
 * 16 to 4096 unguessable bytes that no client ever sees. Every copy is replaced in the baseline,
 * and an image that still holds a piece of it is never restored. Call it in the worker, just
 * before hp_seal: a master would keep the value for good.
 */
enum hp_status hp_secret(const void *value, size_t size);

/*
 * Has these bytes zeroed in the baseline, whatever they hold: for a pass phrase, say, which may be
 * short or hold ordinary words. Call it just before hp_seal, for at most 65,536 places.
 */
enum hp_status hp_erase(void *start, size_t size);

/* After hp_seal: drops libhp's copy of a secret that was given to both calls above. */
void hp_retire(const void *value, size_t size);

/* ---- Connections ---- */

/* One client connection. The adapter stores it, and leaves the fields to libhp. */
struct hp_session {
    uint64_t owner;
    uint32_t marks;
};

void hp_session_init(struct hp_session *session);

/* Tell libhp each request header's name. A browser's or a proxy's marks the connection for good. */
void hp_session_header(struct hp_session *session, const char *name, size_t length);

/* Says that a request's client address came from a header. Such a connection is never moved. */
void hp_session_forwarded(struct hp_session *session);

/*
 * Calls work(argument) with `session` as the maker of new blocks, on a wiped stack. hp_fork works
 * only in here. A null session is nobody. Calls can nest.
 */
void hp_run(struct hp_session *session, void (*work)(void *), void *argument);

/*
 * A checkpoint fails if its worker ends before the dump. Within a second of one, this waits for the
 * dump, or the rest of that second. exit() calls it too; _exit() does not.
 */
void hp_before_exit(void);

/*
 * Changes only who makes new blocks, until hp_leave is given the result. For work that belongs
 * to a connection, or to none, but runs outside its hp_run.
 */
uint64_t hp_enter(const struct hp_session *session);
void hp_leave(uint64_t previous);

/*
 * Claims a malloc block that the running session made, until it is freed. Claim only what no other
 * client will ever use, such as the connection's pool.
 */
void hp_claim(const void *block);

/* Only in `dismantle`: claims an OpenSSL `SSL *`, or null, with its buffers and its session. */
void hp_claim_tls(void *tls);

/* Gives a new malloc block the maker and claim of another, as when a pool grows; with null, none.
 */
void hp_inherit(void *block, const void *from);

/* Wipes the unused stack again. Call it after a TLS handshake, which leaves its nonce there. */
void hp_scrub(void);

/* ---- Plans, for hp_adapter.prepare ---- */

/*
 * Required: the client's TCP socket, its OpenSSL `SSL *` or null, and the address that the
 * server takes the client to have.
 */
void hp_plan_client(struct hp_plan *plan, int socket, void *tls, const struct sockaddr *address);

/* The client's address, where the server's own settings trust a proxy to name it; else the peer's.
 */
void hp_plan_source(struct hp_plan *plan, const struct sockaddr *address);

/* The session of the request's connection. Nothing moves unless it is the running one. */
void hp_plan_session(struct hp_plan *plan, const struct hp_session *session);

/* The site's name and the request line, for the incident. Cut at 255 and 2048 bytes. */
void hp_plan_describe(struct hp_plan *plan, const char *site, size_t site_length,
                      const char *request, size_t request_length);

/* Keeps bytes outside the session's blocks, and owned blocks that they point to. At most 16 ranges.
 */
void hp_plan_keep(struct hp_plan *plan, const void *start, size_t size);

/*
 * Copies a regular file that holds only this client's data into the decoy, under the same
 * descriptor. With a `path`, the copy gets that name too. At most 64 files.
 */
void hp_plan_file(struct hp_plan *plan, int descriptor, const char *path);

/* Passes a pointer into the session's memory on to hp_adapter.resume. */
void hp_plan_save(struct hp_plan *plan, void *saved);

/* The connection cannot move. `reason` is a string constant, and goes into the incident. */
void hp_plan_refuse(struct hp_plan *plan, const char *reason);

/* ---- Lending ---- */

/*
 * A lent request is replayed in a decoy, and its connection stays. Production works out its
 * ordinary answer all the same. The adapter holds that back, and sends the decoy's instead if one
 * comes:
 *
 *     hp_lender.describe, hp_lender.hold    inside hp_fork, hp_trap or hp_lend_written
 *     hp_loan_is_due                        once production has its status
 *     hp_loan_body                          for all of the request's body, then or before
 *     hp_loan_send
 *     hp_loan_receive                       until it is no longer waiting
 *     hp_loan_free                          when the request ends, however it does
 *
 * One thread at a time may use a loan. No call waits.
 */
struct hp_loan;

#define HP_LOAN_MAX_BODY_BYTES (2 << 20)

struct hp_lender {
    size_t size; /* sizeof(struct hp_lender) */

    /* As in the controller's settings, such as "nginx". */
    const char *server;

    /* Production: give hp_loan_line, and then each hp_loan_header. */
    void (*describe)(void *request, struct hp_loan *loan);

    /*
     * Production: take the loan over and return 0, or return -1, as when the request has one that
     * does not yield.
     */
    int (*hold)(void *request, struct hp_loan *loan);

    /*
     * Decoy, in the state that hp_adapter.resume finds: take up a Unix socket as a new connection
     * from `client` to `local`, for hp_adapter.serve. It carries plain HTTP/1.1, even if the real
     * one has TLS or the PROXY protocol. Returns 0 or -1.
     */
    int (*adopt)(int socket, const struct sockaddr *client, const struct sockaddr *local, int tls);
};

/* `lender` must stay valid for the life of the process. Without this call nothing is lent. */
enum hp_status hp_on_lend(const struct hp_lender *lender);

/*
 * Offers the adapter a loan, and returns 1 if it holds that, when `source` has a lease and has
 * written `file` in its decoy, and production has no such file. It costs one look at a folder.
 */
int hp_lend_written(void *request, const struct sockaddr *source, const char *file);

/* The request line, and one header. Together they may take 128 KiB. libhp leaves credentials out.
 */
void hp_loan_line(struct hp_loan *loan, const char *line, size_t length);
void hp_loan_header(struct hp_loan *loan, const char *name, size_t name_length, const char *value,
                    size_t value_length);

/* Says that the server may have put secrets into the headers. Only well-known ones are then lent.
 */
void hp_loan_edited(struct hp_loan *loan);

/* Whether to go on, now that production would answer with `status`. If not, free the loan. */
int hp_loan_is_due(struct hp_loan *loan, int status);

/* Adds to the body. Returns -1 once that is over its limit, and hp_loan_send then fails. */
int hp_loan_body(struct hp_loan *loan, const void *bytes, size_t size);

/*
 * Returns a descriptor to watch for input and then to close, or -1. From here until they are freed,
 * a process can have 128 loans.
 */
int hp_loan_send(struct hp_loan *loan);

/* What to send in place of production's answer, past every filter that acts on content. */
struct hp_answer {
    int status;
    const char *type;
    struct {
        const char *name, *value;
    } headers[4];
    size_t header_count;
    /* At most HP_LOAN_MAX_BODY_BYTES. Send no body for a HEAD request. */
    size_t length;
    char *body;
};

/*
 * Call it when the descriptor has input, and after hp_loan_patience_ms at the latest. It returns 1
 * while the loan is still waiting. Else *answer is null, for production's, or lasts as the loan
 * does.
 */
int hp_loan_receive(struct hp_loan *loan, int descriptor, const struct hp_answer **answer);
int hp_loan_patience_ms(const struct hp_loan *loan);

/* An attempt whose loan was never sent is reported now. */
void hp_loan_free(struct hp_loan *loan);

/*
 * A trap's loan yields to a honey-patch and to a written file, until it is due or has some body.
 * hp_loan_withdraw frees such a one, and reports nothing.
 */
int hp_loan_yields(const struct hp_loan *loan);
void hp_loan_withdraw(struct hp_loan *loan);

/* ---- Traps ---- */

/*
 * A trap is a honey-patch that the controller publishes as data. Before a request is dispatched,
 * the adapter sifts it, and gives it to hp_trap unless that has ruled every trap out. Without a
 * controller nothing matches. A change is taken up within a second.
 */
struct hp_text {
    const char *start;
    size_t length;
};

/* No pattern matches a part that is empty. */
struct hp_request {
    struct hp_text method, site;
    /* As the server has normalised it. Empty if the server has refused it. */
    struct hp_text path;
    /* As it was sent, if the server has changed or refused it. Such a request cannot be sifted. */
    struct hp_text raw_path;
    /* As it was sent, without the question mark. */
    struct hp_text query;
};

/*
 * Returns null if the path or the query may set off a trap. Otherwise only a header can, and only
 * one for which the result, indexed by the first byte of its value, is not zero.
 */
const unsigned char *hp_trap_sift(const char *path, size_t path_length, const char *query,
                                  size_t query_length);

/*
 * Offers the adapter a loan if a trap matches, and returns 1 if it holds that. The headers come
 * from hp_lender.describe. Where the path alone has matched, the loan is due, and the attempt is
 * reported, only if production has no page there.
 */
int hp_trap(void *request, const struct hp_request *parts);

/* Only says whether one matches. With a null `request`, it is taken to have no headers. */
int hp_trap_matches(void *request, const struct hp_request *parts);

/*
 * For a module of a stock server, which links libhp-module.a and so has no allocator of libhp's.
 * This takes the place of every start-up call, and may be made again. The module then has plans,
 * hp_session_header, lending and traps. `prepare` is as hp_adapter's, and `adopt` is never called.
 */
enum hp_status hp_init_module(const struct hp_lender *lender,
                              void (*prepare)(void *request, struct hp_plan *plan));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
