/* A sealed worker against a scripted controller, which has no CRIU and so can make no decoy. */
#include "channel.h"
#include "flood.h"
#include "hp.h"
#include "owners.h"
#include "process.h"
#include "report.h"
#include "session.h"
#include "stall.h"
#include "state.h"
#include "unit.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[] = "/tmp/hp-test-XXXXXX";
static int listener, client, server;
static struct hp_session session, *requests_session = &session;
static int log_number;
static enum hp_result result;
static int releases, rejections;

static void prepare(void *request, struct hp_plan *plan)
{
    hp_plan_session(plan, requests_session);
    hp_plan_client(plan, server, NULL, NULL);
}

static void release(void *request)
{
    releases++;
}

static int resume(void *request, void *saved)
{
    _exit(66);
}

static void serve(void) {}

static void dismantle(struct hp_session *whose) {}

static const struct hp_adapter adapter = {sizeof adapter, 4096, 1, prepare, release, resume, serve};

/* Each test has a name of its own, so that their refusals add up to no flood. */
static char patch[] = "CVE-0000-000@";

static void honey_patch(void *unused)
{
    result = hp_fork(patch, NULL);
    if (result == HP_DECOY)
        _exit(66);
    hp_skip(rejections++);
}

static int start_worker(void **unused)
{
    char path[64];
    (void)snprintf(path, sizeof path, "%s/socket", mkdtemp(folder));
    setenv("HP_SOCKET", path, 1);
    setenv("HP_TIMEOUT_MS", "300", 1);
    log_number = open("/dev/null", O_WRONLY | O_APPEND);
    return hp_init(&adapter) != HP_OK || hp_on_dismantle(dismantle) != HP_OK ||
           hp_before_workers() != HP_OK || hp_seal() != HP_OK;
}

static int stop_worker(void **unused)
{
    return rmdir(folder);
}

static int connect_client(void **unused)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int door = socket(AF_INET, SOCK_STREAM, 0);
    client = socket(AF_INET, SOCK_STREAM, 0);
    listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    hp_session_init(&session);
    releases = rejections = 0;
    patch[sizeof patch - 2]++;
    return bind(door, (void *)&address, size) || listen(door, 1) ||
           getsockname(door, (void *)&address, &size) || connect(client, (void *)&address, size) ||
           (server = accept(door, NULL, NULL)) < 0 || close(door) ||
           bind(listener, (void *)&state.controller, sizeof state.controller);
}

static int disconnect(void **unused)
{
    return close(client) || close(server) || close(listener) || unlink(state.controller.sun_path);
}

static void *next_message(int channel, int *descriptor)
{
    if (!wait_readable(channel, 5000))
        return NULL;
    /* Released brings one descriptor, and Parked none. The first byte says which this is. */
    uint8_t tag = 0;
    recv(channel, &tag, 1, MSG_PEEK);
    return channel_receive(channel, &hp__request__descriptor, descriptor,
                           tag >> 3 == HP__REQUEST__KIND_RELEASED);
}

/* Admits, and then says Go to the original child as if it were a restored one. */
static void *lying_controller(void *taken_socket)
{
    static const uint8_t admitted[] = {0x08, 1, 0x10, 100}, go[] = {0x10, 1};
    int channel = accept(listener, NULL, NULL);
    Hp__Request *ask = next_message(channel, NULL);
    send(channel, admitted, sizeof admitted, 0);
    next_message(channel, taken_socket);
    next_message(channel, taken_socket);
    send(channel, go, sizeof go, MSG_NOSIGNAL);
    close(channel);
    return ask;
}

TEST(the_whole_malloc_family_has_owners)
{
    void *blocks[] = {NULL, malloc(1), calloc(3, 100), strdup("libc's own call"),
                      aligned_alloc(4096, 8)};
    volatile size_t huge = SIZE_MAX / 2;
    assert_int_equal(posix_memalign(&blocks[0], 24, 8), EINVAL);
    assert_int_equal(posix_memalign(&blocks[0], 64, 8), 0);
    assert_true((uintptr_t)blocks[0] % 64 == 0 && (uintptr_t)blocks[4] % 4096 == 0);
    void *overflowing = calloc(huge, 4);
    assert_null(overflowing);
    free(overflowing);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        assert_int_equal(owners_get(blocks[i]), OWNER_NOBODY);
        free(blocks[i]);
    }
}

TEST(without_a_controller_the_fix_runs)
{
    hp_run(&session, honey_patch, NULL);
    assert_int_equal(result, HP_REJECT);
    assert_true(rejections == 1 && releases == 0 && !hp_in_decoy());
    assert_int_equal(hp_seal(), HP_ERROR_USAGE);
}

TEST(the_parent_lets_go_silently_and_no_message_makes_a_decoy)
{
    pthread_t controller;
    int taken_socket = -1, status;
    Hp__Request *request;
    listen(listener, 4);
    pthread_create(&controller, NULL, lying_controller, &taken_socket);
    hp_session_header(&session, "Sec-Fetch-Site", 14);
    hp_run(&session, honey_patch, NULL);
    pthread_join(controller, (void **)&request);

    assert_int_equal(result, HP_DETACHED);
    assert_true(rejections == 1 && releases == 1);
    assert_string_equal(request->ask->patch, patch);
    assert_true(request->ask->browser && !request->ask->forwarded);
    assert_true(wait(&status) > 0 && WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 0);

    char byte;
    assert_int_equal(send(server, "400", 3, MSG_NOSIGNAL), -1);
    shutdown(server, SHUT_RDWR);
    assert_false(wait_readable(client, 50));
    assert_int_equal(write(taken_socket, "!", 1), 1);
    assert_int_equal(read(client, &byte, 1), 1);
    close(taken_socket);
}

/* Admits, but takes no further message, as if it had died just then. */
static void *dying_controller(void *channel_out)
{
    static const uint8_t admitted[] = {0x08, 1, 0x10, 100};
    int channel = *(int *)channel_out = accept(listener, NULL, NULL);
    Hp__Request *ask = next_message(channel, NULL);
    shutdown(channel, SHUT_RD);
    send(channel, admitted, sizeof admitted, 0);
    return ask;
}

/* A server logs an alert for a child that died of a signal. */
TEST(a_child_whose_connection_stays_ends_by_itself)
{
    pthread_t controller;
    int channel, status;
    listen(listener, 4);
    pthread_create(&controller, NULL, dying_controller, &channel);
    hp_run(&session, honey_patch, NULL);
    pthread_join(controller, NULL);

    assert_true(result == HP_REJECT && releases == 0);
    assert_true(wait(&status) > 0 && WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 0);
    assert_int_equal(send(server, "400", 3, MSG_NOSIGNAL), 3);
    close(channel);
}

TEST(outside_a_scope_it_reports_and_does_not_wait)
{
    listen(listener, 4);
    honey_patch(NULL);
    assert_int_equal(result, HP_REJECT);
    Hp__Request *request = next_message(accept(listener, NULL, NULL), NULL);
    assert_non_null(strstr(request->ask->obstacle, "outside"));
}

TEST(a_streak_of_refusals_is_a_flood_for_a_moment)
{
    struct sockaddr_in peer = {.sin_family = AF_INET, .sin_addr.s_addr = 1};
    Hp__Ask ask = HP__ASK__INIT;
    ask.patch = "CVE-0000-0001";
    ask.peer = (ProtobufCBinaryData){sizeof peer, (uint8_t *)&peer};
    uint64_t source = flood_source(&ask);
    peer.sin_port++;
    assert_true(flood_source(&ask) == source);
    peer.sin_addr.s_addr++;
    uint64_t neighbour = flood_source(&ask);

    for (int i = 0; i < FLOOD_REFUSALS; i++) {
        assert_false(flood_is_under_way(source));
        flood_note_refusal(source, 0);
    }
    assert_true(flood_is_under_way(source) && !flood_is_under_way(neighbour));
    usleep(FLOOD_GAP_MS * 1000);
    assert_false(flood_is_under_way(source));

    /* A slow refusal of one flooding source rests the worker from all of them. */
    for (int i = 0; i <= FLOOD_REFUSALS; i++)
        flood_note_refusal(neighbour, 1000);
    assert_true(flood_is_under_way(source));
    usleep(FLOOD_MAX_REST_MS * 1000);
    assert_false(flood_is_under_way(source));
}

static uint64_t source_of(const char *address)
{
    struct sockaddr_in6 peer = {.sin6_family = AF_INET6};
    assert_int_equal(inet_pton(AF_INET6, address, &peer.sin6_addr), 1);
    Hp__Ask ask = HP__ASK__INIT;
    ask.peer = ask.claimed = (ProtobufCBinaryData){sizeof peer, (uint8_t *)&peer};
    return flood_source(&ask);
}

TEST(an_ipv6_network_floods_as_one_source)
{
    assert_true(source_of("2001:db8::1") == source_of("2001:db8::ffff:0:0:2"));
    assert_true(source_of("2001:db8::1") != source_of("2001:db8:0:1::1"));
    assert_true(source_of("::ffff:198.18.0.1") != source_of("::ffff:198.18.0.2"));
}

static uint32_t marks_of(const char *name)
{
    struct hp_session marked = {0};
    hp_session_header(&marked, name, strlen(name));
    return marked.marks;
}

TEST(headers_say_who_may_be_on_a_connection)
{
    assert_int_equal(marks_of("Accept-Language") & marks_of("SEC-CH-UA"), MARK_BROWSER);
    assert_int_equal(marks_of("Via") & marks_of("X-Forwarded-Proto") & marks_of("True-Client-IP"),
                     MARK_PROXY);
    assert_int_equal(marks_of("") | marks_of("Viable") | marks_of("X-Zip") | marks_of("Sec"), 0);
}

static void *refusing_controller(void *unused)
{
    int channel = accept(listener, NULL, NULL);
    Hp__Request *request = next_message(channel, NULL);
    close(channel);
    return request->ask;
}

static Hp__Ask *attempt(void)
{
    pthread_t controller;
    Hp__Ask *ask;
    pthread_create(&controller, NULL, refusing_controller, NULL);
    hp_run(&session, honey_patch, NULL);
    pthread_join(controller, (void **)&ask);
    assert_int_equal(result, HP_REJECT);
    return ask;
}

/* An Ask with an obstacle is one for which the worker has not waited. */
static bool attempt_waits(void)
{
    return attempt()->obstacle[0] == '\0';
}

TEST(after_a_timeout_it_only_reports_until_the_controller_has_caught_up)
{
    listen(listener, 4);
    hp_run(&session, honey_patch, NULL);
    int overdue = accept(listener, NULL, NULL);
    assert_false(attempt_waits());
    close(overdue);
    assert_true(attempt_waits());
}

TEST(it_does_not_wait_for_a_connection_that_cannot_be_admitted)
{
    char link[128];
    (void)snprintf(link, sizeof link, "%s.admits", state.controller.sun_path);
    listen(listener, 4);
    const struct {
        const char *admits, *header;
        bool waits;
    } cases[] = {
        {"tools", "Host", true},    {"tools", "Cookie", false}, {"browsers", "Cookie", true},
        {"browsers", "Via", false}, {"nobody", "Host", false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        hp_session_init(&session);
        hp_session_header(&session, cases[i].header, strlen(cases[i].header));
        assert_int_equal(symlink(cases[i].admits, link), 0);
        assert_int_equal(attempt_waits(), cases[i].waits);
        unlink(link);
    }
}

TEST(another_sessions_request_does_not_move)
{
    struct hp_session other;
    hp_session_init(&other);
    listen(listener, 4);
    requests_session = &other;
    assert_non_null(strstr(attempt()->obstacle, "outside"));
    requests_session = &session;
    assert_true(attempt_waits());
}

TEST(a_socket_with_a_closed_logs_number_does_not_move)
{
    int original = server;
    listen(listener, 4);
    server = dup2(server, log_number);
    assert_non_null(strstr(attempt()->obstacle, "log"));
    server = original;
}

TEST(a_flood_at_a_stopped_controller_is_counted_whole)
{
    enum { ATTEMPTS = 100000 };
    Hp__Request request = HP__REQUEST__INIT, *heard;
    Hp__Ask ask = HP__ASK__INIT;
    request.kind_case = HP__REQUEST__KIND_ASK;
    request.ask = &ask;
    listen(listener, 2 * REPORT_MAX_FULL_CHANNELS);
    for (int i = 1; i < ATTEMPTS; i++)
        report_in_bulk(&request);
    report_alone(&request);

    uint64_t sent = 0, unsent = 0;
    while (wait_readable(listener, 0)) {
        int channel = accept(listener, NULL, NULL);
        for (; (heard = channel_receive(channel, &hp__request__descriptor, NULL, 0)); sent++)
            unsent += heard->ask->unsent;
        close(channel);
    }
    assert_true(sent > 1000 && unsent > 0);
    assert_int_equal(sent + unsent, ATTEMPTS);
}

/* Last, as the worker then rests for long. */
TEST(slow_verdicts_stop_the_waiting_and_quick_ones_do_not)
{
    listen(listener, 4);
    for (int i = 0; i < 10000; i++)
        stall_note_verdict(STALL_SLOW_MS - 1);
    assert_false(stall_lasts());
    for (int threads = 0; threads < 100; threads++)
        stall_note_verdict(state.timeout_ms);
    assert_false(stall_lasts());

    int all_the_credit_ms = state.timeout_ms * STALL_TIMEOUTS_OF_CREDIT;
    usleep((unsigned)all_the_credit_ms * 1000);
    stall_note_verdict(all_the_credit_ms);
    assert_false(attempt_waits());
}

int main(void)
{
#define WITH_CLIENT(test) cmocka_unit_test_setup_teardown(test, connect_client, disconnect)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_malloc_family_has_owners),
        WITH_CLIENT(without_a_controller_the_fix_runs),
        WITH_CLIENT(the_parent_lets_go_silently_and_no_message_makes_a_decoy),
        WITH_CLIENT(a_child_whose_connection_stays_ends_by_itself),
        WITH_CLIENT(outside_a_scope_it_reports_and_does_not_wait),
        cmocka_unit_test(a_streak_of_refusals_is_a_flood_for_a_moment),
        cmocka_unit_test(an_ipv6_network_floods_as_one_source),
        cmocka_unit_test(headers_say_who_may_be_on_a_connection),
        WITH_CLIENT(after_a_timeout_it_only_reports_until_the_controller_has_caught_up),
        WITH_CLIENT(it_does_not_wait_for_a_connection_that_cannot_be_admitted),
        WITH_CLIENT(another_sessions_request_does_not_move),
        WITH_CLIENT(a_socket_with_a_closed_logs_number_does_not_move),
        WITH_CLIENT(a_flood_at_a_stopped_controller_is_counted_whole),
        WITH_CLIENT(slow_verdicts_stop_the_waiting_and_quick_ones_do_not),
    };
    return cmocka_run_group_tests(tests, start_worker, stop_worker);
}
