#include "loan.h"

#include "answer.h"
#include "flood.h"
#include "honeytoken.h"
#include "report.h"
#include "session.h"
#include "state.h"
#include "waiting.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_HEAD_BYTES (128 << 10)
#define MAX_LOANS 128
#define MAX_PATIENCE_MS 60000

enum { OK = 200, BAD_REQUEST = 400, FORBIDDEN = 403, NOT_FOUND = 404, GONE = 410 };

struct hp_loan {
    /* These two alone are set in loan_show_headers. */
    header_visitor *visit;
    void *context;

    Hp__Request *request;
    /* The marks of this request's own headers. */
    struct hp_session headers;
    bool has_host;
    /* Why it cannot be sent, or null. */
    const char *fault;
    bool was_due;
    struct trap_terms trap;
    char honeytoken[HONEYTOKEN_LENGTH + 1];

    /* The request, until it is sent. */
    FILE *stream;
    char *text;
    size_t text_size, head_size, body_size;

    /* From then on. The controller has heard of the attempt, and the loan counts against the limit.
     */
    bool is_sent, is_taken;
    int file;
    long long deadline_ms;
    struct answer answer;
};

static int sent_count;

static bool is_one_line(const char *text, size_t length)
{
    return !memchr(text, '\r', length) && !memchr(text, '\n', length) && !memchr(text, 0, length);
}

static bool is_named(const char *name, size_t length, const char *wanted)
{
    return length == strlen(wanted) && strncasecmp(name, wanted, length) == 0;
}

static void add_to_head(struct hp_loan *loan, const char *text, size_t length, char end)
{
    loan->head_size += length + 1;
    if (loan->head_size > MAX_HEAD_BYTES) {
        loan->fault = "the request's headers take over 128 KiB";
        return;
    }
    /* The stream keeps any error until it is flushed. */
    (void)fwrite(text, 1, length, loan->stream);
    (void)fputc(end, loan->stream);
}

void hp_loan_line(struct hp_loan *loan, const char *line, size_t length)
{
    if (loan->visit)
        return;
    if (!is_one_line(line, length))
        loan->fault = "the request line has a line break";
    add_to_head(loan, line, length, '\n');
}

void hp_loan_header(struct hp_loan *loan, const char *name, size_t name_length, const char *value,
                    size_t value_length)
{
    static const char function[] = "() {";
    if (loan->visit) {
        loan->visit(loan->context, (struct hp_text){name, name_length},
                    (struct hp_text){value, value_length});
        return;
    }
    hp_session_header(&loan->headers, name, name_length);
    loan->has_host |= is_named(name, name_length, "host");
    bool is_credential = is_named(name, name_length, "cookie") ||
                         is_named(name, name_length, "authorization") ||
                         is_named(name, name_length, "proxy-authorization");
    bool is_probe = value_length >= strlen(function) && !memcmp(value, function, strlen(function));
    if (is_credential && loan->request->ask->trap)
        honeytoken_find_in_credential(loan->honeytoken, loan->trap.token_salt, value, value_length);
    if ((is_credential && !is_probe) || !is_one_line(name, name_length) ||
        !is_one_line(value, value_length))
        return;
    add_to_head(loan, name, name_length, ':');
    add_to_head(loan, value, value_length, '\n');
}

void hp_loan_edited(struct hp_loan *loan)
{
    if (!loan->visit)
        loan->request->ask->edited = true;
}

void loan_show_headers(void *request, header_visitor *visit, void *context)
{
    state.lender->describe(request, &(struct hp_loan){.visit = visit, .context = context});
}

static Hp__Request *copy_of(const Hp__Request *request)
{
    uint8_t *packed = malloc(hp__request__get_packed_size(request));
    Hp__Request *copy =
        packed ? hp__request__unpack(NULL, hp__request__pack(request, packed), packed) : NULL;
    free(packed);
    return copy;
}

static void describe(struct hp_loan *loan, void *request)
{
    Hp__Ask *ask = loan->request->ask;
    state.lender->describe(request, loan);
    if (!loan->has_host && ask->site.len > 0)
        hp_loan_header(loan, "Host", strlen("Host"), (char *)ask->site.data, ask->site.len);
    add_to_head(loan, "", 0, '\n');
    ask->plain_request = !(loan->headers.marks & MARK_BROWSER);
    ask->browser |= !ask->plain_request;
    ask->proxied |= (loan->headers.marks & MARK_PROXY) != 0;
    ask->browsers_request = marks_show_browser(loan->headers.marks);
}

bool loan_offer(void *request, struct question *question, const struct trap_terms *trap)
{
    if (!question->ask.obstacle[0])
        question_set_obstacle(question, "the connection was to stay");
    struct hp_loan *loan = calloc(1, sizeof *loan);
    if (!loan)
        return false;
    loan->file = -1;
    if (trap)
        loan->trap = *trap;
    loan->request = copy_of(&question->request);
    loan->stream = open_memstream(&loan->text, &loan->text_size);
    if (loan->request && loan->stream) {
        describe(loan, request);
        bool can_be_lent = !loan->fault && !loan->request->ask->browsers_request;
        loan->trap.stays |= !can_be_lent;
        /* Only production's answer shows whether a trap's request is to be reported. */
        if ((can_be_lent || trap) && state.lender->hold(request, loan) == 0)
            return true;
    }
    hp_loan_free(loan);
    return false;
}

/* Whether it is hostile whatever production answers. */
static bool is_probe(const struct hp_loan *loan)
{
    const Hp__Ask *ask = loan->request->ask;
    return ask->trap ? !ask->trap->by_path : ask->patch[0] != '\0';
}

static bool is_no_page(const struct hp_loan *loan, int status)
{
    if (!loan->request->ask->trap)
        return status == NOT_FOUND;
    return status == BAD_REQUEST || status == FORBIDDEN || status == NOT_FOUND || status == GONE ||
           (status == OK && loan->trap.answers_all);
}

int hp_loan_is_due(struct hp_loan *loan, int status)
{
    loan->was_due = is_probe(loan) || is_no_page(loan, status);
    return loan->was_due;
}

int hp_loan_yields(const struct hp_loan *loan)
{
    return loan->request->ask->trap && !loan->was_due && loan->body_size == 0;
}

int hp_loan_body(struct hp_loan *loan, const void *bytes, size_t size)
{
    if (!loan->fault && size > HP_LOAN_MAX_BODY_BYTES - loan->body_size)
        loan->fault = "the request's body takes over 2 MiB";
    if (loan->fault || loan->is_sent)
        return -1;
    loan->body_size += fwrite(bytes, 1, size, loan->stream);
    return 0;
}

static void drop_text(struct hp_loan *loan)
{
    if (loan->stream)
        (void)fclose(loan->stream);
    free(loan->text);
    loan->stream = NULL;
    loan->text = NULL;
}

/* The Ask then points into the loan, until hp_loan_withdraw. */
static void note_honeytoken(struct hp_loan *loan)
{
    Hp__Trap *trap = loan->request->ask->trap;
    if (!trap || !loan->stream || fflush(loan->stream) != 0)
        return;
    honeytoken_find(loan->honeytoken, loan->trap.token_salt, loan->text, loan->text_size);
    trap->honeytoken = loan->honeytoken;
}

static bool write_file(struct hp_loan *loan)
{
    loan->file = memfd_create("hp-loan", MFD_CLOEXEC);
    bool written = loan->file >= 0 && fflush(loan->stream) == 0 && !ferror(loan->stream) &&
                   pwrite(loan->file, loan->text, loan->text_size, 0) == (ssize_t)loan->text_size;
    drop_text(loan);
    return written;
}

int hp_loan_send(struct hp_loan *loan)
{
    int ends[2];
    if (!loan->fault && __atomic_load_n(&sent_count, __ATOMIC_RELAXED) >= MAX_LOANS)
        loan->fault = "the worker has 128 lent requests already";
    if (loan->fault || loan->is_sent || loan->trap.stays)
        return -1;
    note_honeytoken(loan);
    if (!write_file(loan) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        loan->fault = "the worker is out of memory or descriptors";
        return -1;
    }
    __atomic_fetch_add(&sent_count, 1, __ATOMIC_RELAXED);
    loan->is_sent = true;
    loan->request->ask->loan = true;
    loan->deadline_ms = monotonic_ms() + state.timeout_ms;
    bool sent = report_loan(loan->request, (int[]){ends[1], loan->file});
    close(ends[1]);
    if (sent)
        return ends[0];
    close(ends[0]);
    return -1;
}

int hp_loan_patience_ms(const struct hp_loan *loan)
{
    long long left_ms = loan->deadline_ms - monotonic_ms();
    return left_ms > 0 ? (int)left_ms : 1;
}

/* Returns whether the loan goes on waiting. */
static bool take_message(struct hp_loan *loan, int descriptor, const struct hp_answer **answer)
{
    Hp__Answer *message = channel_receive(descriptor, &hp__answer__descriptor, NULL, 0);
    if (!message)
        return false;
    bool waits = message->patience_ms > 0;
    /* Only the first word counts, so that nobody can keep a request waiting for ever. */
    if (waits && !loan->is_taken && message->patience_ms <= MAX_PATIENCE_MS)
        loan->deadline_ms = monotonic_ms() + message->patience_ms;
    if (!waits && answer_build(&loan->answer, message, loan->file))
        *answer = &loan->answer.public;
    loan->is_taken = true;
    hp__answer__free_unpacked(message, NULL);
    return waits;
}

static void close_file(struct hp_loan *loan)
{
    if (loan->file < 0)
        return;
    /* A stopped controller's queue would keep its memory. */
    (void)!ftruncate(loan->file, 0);
    close(loan->file);
    loan->file = -1;
}

int hp_loan_receive(struct hp_loan *loan, int descriptor, const struct hp_answer **answer)
{
    *answer = NULL;
    bool waits = true;
    /* A loan has three messages at most. */
    for (int read = 0; waits && read < 3 && wait_readable(descriptor, 0); read++)
        waits = take_message(loan, descriptor, answer);
    if (waits && monotonic_ms() < loan->deadline_ms)
        return 1;
    if (!loan->is_taken)
        flood_note_refusal(flood_source(loan->request->ask), 0);
    close_file(loan);
    return 0;
}

static void report_unsent(struct hp_loan *loan)
{
    Hp__Ask *ask = loan->request->ask;
    char *unpacked = ask->unlent;
    ask->unlent = (char *)(loan->fault ? loan->fault : "the request ended before it could be lent");
    if (ask->trap) {
        note_honeytoken(loan);
        report_in_bulk(loan->request);
    } else {
        report_alone(loan->request);
        flood_note_refusal(flood_source(ask), 0);
    }
    ask->unlent = unpacked;
}

void hp_loan_withdraw(struct hp_loan *loan)
{
    if (loan->request && loan->request->ask->trap)
        loan->request->ask->trap->honeytoken = NULL;
    if (loan->request)
        hp__request__free_unpacked(loan->request, NULL);
    drop_text(loan);
    close_file(loan);
    free(loan->answer.public.body);
    free(loan);
}

void hp_loan_free(struct hp_loan *loan)
{
    if (loan->is_sent)
        __atomic_fetch_sub(&sent_count, 1, __ATOMIC_RELAXED);
    else if (loan->request && (is_probe(loan) || (loan->request->ask->trap && loan->was_due)))
        report_unsent(loan);
    hp_loan_withdraw(loan);
}
