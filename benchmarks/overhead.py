"""What ordinary traffic pays: throughput beside the stock server, and latency under attack."""

import time

from benchmarks import ab, crowd
from benchmarks.client import PAGE, Endpoint
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import Site, exploit_of, running

CONCURRENCY, ATTACKERS, USERS = 4, 20, 150
# Long enough to hold both the limits' opening burst and their steady rate.
ATTACK_SECONDS = 15
# Many short runs cancel more of a machine's drift than a few long ones.
TURN_SECONDS = 0.08
KINDS = {
    "plain, keep-alive": (False, True),
    "plain, new connections": (False, False),
    "TLS, keep-alive": (True, True),
    "TLS, new connections": (True, False),
}
DEFAULT_LIMITS = (
    "--settings=admission = { address_per_minute = 20, prefix_per_minute = 60,"
    " total_per_minute = 120, address_at_once = 4, prefix_at_once = 8 }"
)


def requests_for(seconds: float, endpoint: Endpoint, keep_alive: bool) -> int:
    trial = ab.load(endpoint, 1000 if keep_alive else 50, CONCURRENCY, keep_alive)
    return max(CONCURRENCY, int(trial.per_second * seconds))


def throughput_ratios(run: Run, ours: Endpoint, theirs: Endpoint, keep_alive: bool) -> list[float]:
    requests, ratios = requests_for(TURN_SECONDS, theirs, keep_alive), []
    for pair in range(run.size(200, 16)):
        order = [ours, theirs] if pair % 2 else [theirs, ours]
        rate = {each: ab.load(each, requests, CONCURRENCY, keep_alive).per_second for each in order}
        ratios.append(rate[ours] / rate[theirs])
    return ratios


def measure_throughput(run: Run, site: Site, stock: Site) -> None:
    for series, (tls, keep_alive) in KINDS.items():
        ours, theirs = (each.tls if tls else each.plain for each in (site, stock))
        key = Key("overhead", site.server, "throughput_vs_stock", series)
        run.samples.add(key, *throughput_ratios(run, ours, theirs, keep_alive))


def measure_latency(run: Run, site: Site) -> None:
    exploit = exploit_of(site.server)
    for _ in range(run.size(3, 1)):
        for series, attackers in (("idle", 0), ("under attack", ATTACKERS)):
            key = Key("overhead", site.server, "user_ms", series)
            with (
                crowd.attackers(attackers, site.plain, exploit, run.samples, key),
                crowd.users(USERS, site.plain, PAGE, run.samples, key),
            ):
                time.sleep(ATTACK_SECONDS if attackers else 3)
            site.settle()


def measure_flood(run: Run, site: Site, stock: Site) -> None:
    """A flood without pauses slows any server, so the stock one gets it too."""
    request = exploit_of(site.server).request
    for _ in range(run.size(3, 1)):
        for series, each in (("stock", stock), ("honey-patched", site)):
            key = Key("overhead", site.server, "user_ms_in_flood", series)
            with (
                ab.flood(each.plain, request, ATTACKERS),
                crowd.users(USERS, each.plain, PAGE, run.samples, key),
            ):
                time.sleep(1.5)
        site.settle()


def measure(run: Run) -> None:
    for server in run.servers:
        run.say(f"overhead: {server}")
        with running(server, DEFAULT_LIMITS) as site, running(server, "--stock") as stock:
            measure_throughput(run, site, stock)
            measure_latency(run, site)
            measure_flood(run, site, stock)
