#include "flood.h"

#include "hash.h"
#include "waiting.h"

#include <netinet/in.h>
#include <string.h>

#define STREAK_COUNT 1024
#define STREAK_MS 10000
/* So all flooding sources together get about a twentieth of the worker's time. */
#define REST_PER_WAIT 20

struct streak {
    uint64_t source;
    long long last_ms;
    int refusals;
};

/* Guards the two below. A thread that finds it taken does without. */
static bool taken;
static struct streak streaks[STREAK_COUNT];
static long long resting_until;

static bool take(void)
{
    return !__atomic_test_and_set(&taken, __ATOMIC_ACQUIRE);
}

static void give_back(void)
{
    __atomic_clear(&taken, __ATOMIC_RELEASE);
}

/* Sources that collide only lose their streaks. */
static uint64_t mix_address(uint64_t hash, ProtobufCBinaryData address)
{
    if (address.len == sizeof(struct sockaddr_in))
        return hash_add(hash, &((struct sockaddr_in *)address.data)->sin_addr,
                        sizeof(struct in_addr));
    if (address.len != sizeof(struct sockaddr_in6))
        return hash;
    /* One subscriber has a whole /64. */
    const struct in6_addr *ip = &((struct sockaddr_in6 *)address.data)->sin6_addr;
    return hash_add(hash, ip, IN6_IS_ADDR_V4MAPPED(ip) ? sizeof *ip : sizeof *ip / 2);
}

uint64_t flood_source(const Hp__Ask *ask)
{
    bool marks[] = {ask->browser, ask->forwarded, ask->proxied};
    uint64_t hash = hash_add(HASH_START, marks, sizeof marks);
    hash = hash_add(hash, ask->patch, strlen(ask->patch));
    return mix_address(mix_address(hash, ask->peer), ask->claimed);
}

bool flood_note_refusal(uint64_t source, long long waited_ms)
{
    if (!take())
        return false;
    struct streak *streak = &streaks[source % STREAK_COUNT];
    long long now = monotonic_ms();
    bool goes_on = streak->source == source && now - streak->last_ms < STREAK_MS;
    int refusals = goes_on ? streak->refusals : 0;
    *streak = (struct streak){source, now, refusals + (refusals < FLOOD_REFUSALS)};
    if (refusals == FLOOD_REFUSALS) {
        long long rest_ms = waited_ms * REST_PER_WAIT;
        resting_until = now + (rest_ms < FLOOD_MAX_REST_MS ? rest_ms : FLOOD_MAX_REST_MS);
    }
    give_back();
    return refusals == FLOOD_REFUSALS;
}

bool flood_is_under_way(uint64_t source)
{
    if (!take())
        return false;
    struct streak *streak = &streaks[source % STREAK_COUNT];
    long long now = monotonic_ms();
    bool flooding = streak->source == source && streak->refusals == FLOOD_REFUSALS &&
                    now - streak->last_ms < STREAK_MS &&
                    (now - streak->last_ms < FLOOD_GAP_MS || now < resting_until);
    give_back();
    return flooding;
}
