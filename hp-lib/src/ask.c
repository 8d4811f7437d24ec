#include "flood.h"
#include "handoff.h"
#include "loan.h"
#include "policy.h"
#include "question.h"
#include "report.h"
#include "session.h"
#include "stall.h"
#include "state.h"
#include "traffic.h"
#include "waiting.h"

#include <unistd.h>

enum verdict { REFUSED, ADMITTED, TO_LEND };

/* Why waiting for a verdict would only hold up other clients, or null. */
static const char *obstacle_of(const struct hp_plan *plan, const Hp__Ask *ask, struct policy policy)
{
    if (plan->obstacle)
        return plan->obstacle;
    if (ask->forwarded || ask->proxied)
        return "others may share the connection";
    if (!(ask->browser ? policy.moves_browsers : policy.moves_tools))
        return "the controller was admitting no such connection";
    if (stall_lasts())
        return "the controller was behind with its answers";
    return NULL;
}

static bool send_ask(const struct handoff *handoff, struct question *question)
{
    struct traffic_secrets secrets;
    if (handoff->plan.tls) {
        traffic_describe(handoff->plan.tls, &secrets);
        question->ask.secrets = &secrets.message;
    }
    bool sent = report_send(handoff->channel, &question->request);
    question->ask.secrets = NULL;
    OPENSSL_cleanse(&secrets, sizeof secrets);
    return sent;
}

static enum verdict read_verdict(struct handoff *handoff)
{
    Hp__Verdict *verdict = channel_receive(handoff->channel, &hp__verdict__descriptor, NULL, 0);
    if (!verdict)
        return REFUSED;
    /* An older controller names no method, and would leave the worker's changes out. */
    bool admitted = verdict->admitted &&
                    (verdict->method != HP__VERDICT__METHOD__UNSTATED || state.changes.count == 0);
    handoff->prepared = verdict->method == HP__VERDICT__METHOD__PREPARED && state.dismantle;
    handoff->park_ms = verdict->park_ms;
    handoff->keep_pages = verdict->keep_pages;
    bool lend = verdict->lend && state.lender;
    hp__verdict__free_unpacked(verdict, NULL);
    if (admitted)
        return ADMITTED;
    return lend ? TO_LEND : REFUSED;
}

static enum verdict ask_and_wait(struct handoff *handoff, struct question *question)
{
    handoff->channel = report_connect();
    if (handoff->channel < 0)
        return REFUSED;
    bool sent = send_ask(handoff, question);
    if (sent && !wait_readable(handoff->channel, state.timeout_ms)) {
        stall_note_timeout(handoff->channel);
        return REFUSED;
    }
    enum verdict verdict = sent ? read_verdict(handoff) : REFUSED;
    if (verdict != ADMITTED)
        close(handoff->channel);
    return verdict;
}

bool handoff_ask(struct handoff *handoff, const char *patch)
{
    long long began = monotonic_ms();
    struct question question;
    question_describe(&question, &handoff->plan, scope.session, patch);
    uint64_t source = flood_source(&question.ask);
    struct policy policy = policy_read();
    policy.lends &= state.lender && state.sealed;
    const char *obstacle = obstacle_of(&handoff->plan, &question.ask, policy);
    if (flood_is_under_way(source)) {
        question_set_obstacle(&question, obstacle ? obstacle : "the source is flooding");
        report_in_bulk(&question.request);
        return false;
    }

    enum verdict verdict = policy.lends ? TO_LEND : REFUSED;
    if (obstacle)
        question_set_obstacle(&question, obstacle);
    else
        verdict = ask_and_wait(handoff, &question);
    if (obstacle && verdict == REFUSED)
        report_alone(&question.request);
    long long waited_ms = monotonic_ms() - began;
    bool is_flooder = verdict == REFUSED && flood_note_refusal(source, waited_ms);
    /* Floods and timeouts have been charged already. */
    if (!is_flooder && waited_ms < state.timeout_ms)
        stall_note_verdict(waited_ms);
    if (verdict == TO_LEND)
        loan_offer(handoff->request, &question, NULL);
    return verdict == ADMITTED;
}
