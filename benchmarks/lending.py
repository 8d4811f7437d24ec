"""A lent request beside a prepared hand-off, and a later one beside a plain proxied request."""

from functools import partial

from benchmarks.client import Exploit, Request, exchange, ordinary_ms
from benchmarks.overhead import throughput_ratios
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import exploit_of, running

# With this header a connection stays in production.
STAY = "Accept-Language: en"
PROXIED = Request("/app/")


def lent(exploit: Exploit) -> Exploit:
    return exploit.but(headers=(*exploit.request.headers, STAY))


def measure_first(run: Run, server: str) -> None:
    """Each attack has a decoy of its own, as the last one's lease is over."""
    moved = exploit_of(server)
    with running(server, "--settings=decoys.lease = '100ms'") as site:
        for measure, turns in (("first_ms", run.size(40, 4)), ("quiet_ms", run.size(10, 1))):
            attack = partial(site.time_attack, samples=run.samples, quiet=measure == "quiet_ms")
            for _ in range(turns):
                attack(moved, key=Key("lending", server, measure, "prepared"))
                attack(lent(moved), key=Key("lending", server, measure, "lent"))


def measure_later(run: Run, server: str) -> None:
    exploit = lent(exploit_of(server))
    with (
        running(server, "--settings=decoys.lease = '10m'") as site,
        running(server, "--settings=admission.lend = false") as without,
    ):
        with site.plain.connect() as connection:
            exchange(connection, exploit.request)
            site.await_warm()
            for _ in range(run.size(500, 50)):
                answer = exchange(connection, exploit.request)
                key = Key("lending", server, "later_ms", "lent")
                run.samples.add_attack(key, answer.ms if exploit.worked(answer) else None)
                run.samples.add(key._replace(series="proxied"), ordinary_ms(connection, PROXIED))
        # The load comes from the source that has the lease.
        ratios = throughput_ratios(run, site.plain, without.plain, keep_alive=True)
        run.samples.add(Key("lending", server, "throughput_vs_off"), *ratios)


def measure(run: Run) -> None:
    for server in run.servers:
        run.say(f"lending: {server}")
        measure_first(run, server)
        measure_later(run, server)
