/* Matches requests against the table of traps, with one step for each byte. */
#include "loan.h"
#include "policy.h"
#include "state.h"
#include "table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_RULE UINT32_MAX
#define MAX_ID_BYTES 64

static int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

/* A query is read as an application would, with its escapes and plus signs decoded. */
static inline uint8_t next_byte(const char **at, const char *end, bool is_query)
{
    const char byte = *(*at)++;
    if (is_query && byte == '+')
        return ' ';
    if (!is_query || byte != '%' || end - *at < 2)
        return (uint8_t)byte;
    const int high = hex_value((*at)[0]), low = hex_value((*at)[1]);
    if (high < 0 || low < 0)
        return '%';
    *at += 2;
    return (uint8_t)(high << 4 | low);
}

/* Every ordinary request comes through here, so it stops at the first sign of a hit. */
__attribute__((always_inline)) static inline bool has_hit(const struct table *table,
                                                          const struct automaton *automaton,
                                                          const char *at, size_t length,
                                                          bool is_query)
{
    const char *const end = at + length;
    uint32_t now = automaton->start;
    while (now < automaton->dead && at < end)
        now = *table_at(table, now + automaton->classes[next_byte(&at, end, is_query)]);
    return table_at(table, now)[HITS_NOW] | table_at(table, now)[HITS_AT_END];
}

const unsigned char *hp_trap_sift(const char *path, size_t path_length, const char *query,
                                  size_t query_length)
{
    const struct table *table = table_take();
    const bool may_match =
        table && (has_hit(table, &table->path, path, path_length, false) ||
                  (query_length > 0 && has_hit(table, &table->query, query, query_length, true)));
    table_give_back();
    return may_match ? NULL : tables.header_starts;
}

struct search {
    const struct table *table;
    const struct hp_request *request;
    /* The name of the header that is being read. */
    struct hp_text header;
    /* From the first hit on: the request's site, and for each rule the slots that have had one. */
    const struct site *site;
    uint8_t *slots;
    uint32_t best;
};

static const struct rule *rule_of(const struct table *table, uint32_t number)
{
    return (const struct rule *)table_at(table, table->rules) + number;
}

static bool is_named(struct hp_text name, const char *wanted)
{
    return name.length == strlen(wanted) && strncasecmp(name.start, wanted, name.length) == 0;
}

static const struct site *find_site(const struct table *table, struct hp_text name)
{
    const struct site *sites = (const struct site *)table_at(table, table->sites);
    const char *port = name.length > 0 ? memchr(name.start, ':', name.length) : NULL;
    if (port)
        name.length = (size_t)(port - name.start);
    if (name.length > 0 && name.start[name.length - 1] == '.')
        name.length--;
    for (uint32_t i = 1; i < table->site_count && name.length > 0; i++)
        if (is_named(name, table_text(table, sites[i].name)))
            return &sites[i];
    return &sites[0];
}

static bool has_method(const char *methods, struct hp_text method)
{
    char word[32];
    const int length = snprintf(word, sizeof word, " %.*s ", (int)method.length, method.start);
    return length < (int)sizeof word && strstr(methods, word);
}

static bool is_off(const struct search *search, const struct rule *rule)
{
    const uint32_t *off = table_at(search->table, search->site->off);
    for (uint32_t i = 1; search->site->off && i <= off[0]; i++)
        if (off[i] == rule->trap_id)
            return true;
    return false;
}

static void note_hit(struct search *search, uint32_t number, uint32_t slot)
{
    const struct table *table = search->table;
    const struct rule *rule = rule_of(table, number);
    if (slot >= SLOT_FIRST_HEADER) {
        const char *wanted = table_text(table, rule->header_names[slot - SLOT_FIRST_HEADER]);
        if (wanted[0] && !is_named(search->header, wanted))
            return;
    }
    if (!search->site) {
        search->site = find_site(table, search->request->site);
        search->slots = calloc(table->rule_count, 1);
    }
    if (!search->slots || search->slots[number] & 1 << slot)
        return;
    search->slots[number] |= (uint8_t)(1 << slot);
    if (search->slots[number] == rule->slots && number < search->best &&
        has_method(table_text(table, rule->methods), search->request->method) &&
        !is_off(search, rule))
        search->best = number;
}

static void note_hits(struct search *search, uint32_t place)
{
    const uint32_t *hits = table_at(search->table, place);
    for (uint32_t i = 1; place && i <= hits[0]; i++)
        note_hit(search, hits[i] / SLOT_COUNT, hits[i] % SLOT_COUNT);
}

static void scan(struct search *search, const struct automaton *automaton, struct hp_text text)
{
    if (text.length == 0)
        return;
    const struct table *table = search->table;
    const char *at = text.start, *const end = at + text.length;
    for (uint32_t now = automaton->start; now != automaton->dead;) {
        if (now >= automaton->dead)
            note_hits(search, table_at(table, now)[HITS_NOW]);
        if (at == end) {
            note_hits(search, table_at(table, now)[HITS_AT_END]);
            return;
        }
        const uint8_t byte = next_byte(&at, end, automaton == &table->query);
        now = *table_at(table, now + automaton->classes[byte]);
    }
}

static void scan_header(void *context, struct hp_text name, struct hp_text value)
{
    struct search *search = context;
    search->header = name;
    scan(search, &search->table->header, value);
}

/* Certificate challenges live there. */
static bool is_well_known(struct hp_text path)
{
    static const char folder[] = "/.well-known/";
    return path.length >= strlen(folder) && memcmp(path.start, folder, strlen(folder)) == 0;
}

struct match {
    char id[MAX_ID_BYTES + 1];
    Hp__Trap trap;
    struct trap_terms terms;
};

static bool find_in(const struct table *table, void *request, const struct hp_request *parts,
                    struct match *match)
{
    if (is_well_known(parts->path) || is_well_known(parts->raw_path))
        return false;
    struct search search = {.table = table, .request = parts, .best = NO_RULE};
    scan(&search, &table->path, parts->path);
    scan(&search, &table->raw_path, parts->raw_path);
    scan(&search, &table->query, parts->query);
    if (request)
        loan_show_headers(request, scan_header, &search);
    free(search.slots);
    if (search.best == NO_RULE)
        return false;
    const struct rule *rule = rule_of(table, search.best);
    *match = (struct match){.trap = HP__TRAP__INIT};
    (void)snprintf(match->id, sizeof match->id, "%s", table_text(table, rule->trap_id));
    match->trap.place = rule->place;
    match->trap.by_path = rule->by_path != 0;
    match->trap.answers = rule->answers != 0;
    match->terms.answers_all = search.site->answers_all;
    match->terms.token_salt = table->token_salt;
    return true;
}

static bool find(void *request, const struct hp_request *parts, struct match *match)
{
    const struct table *table = table_take();
    const bool found = table && find_in(table, request, parts, match);
    table_give_back();
    return found;
}

/* The table may be a second old, which must not hold up a request that is no longer trapped. */
static bool find_afresh(void *request, const struct hp_request *parts, struct match *match)
{
    if (!find(request, parts, match))
        return false;
    table_look();
    return find(request, parts, match);
}

int hp_trap_matches(void *request, const struct hp_request *parts)
{
    struct match match;
    return find_afresh(request, parts, &match);
}

int hp_trap(void *request, const struct hp_request *parts)
{
    struct match match;
    if (!find_afresh(request, parts, &match))
        return 0;
    const int saved_errno = errno;
    struct hp_plan plan;
    struct question question;
    question_prepare(&question, &plan, request, match.id);
    question.ask.trap = &match.trap;
    match.terms.stays = !match.trap.answers || !policy_read().lends;
    const bool held = loan_offer(request, &question, &match.terms);
    errno = saved_errno;
    return held;
}
