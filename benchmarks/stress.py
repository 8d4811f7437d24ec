"""The paper's figure 6c: ab against a web farm, beside attackers."""

from benchmarks import ab, crowd
from benchmarks.client import Endpoint
from benchmarks.farm import farm
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import CHECKPOINT, Site, exploit_of

REQUESTS, CONCURRENCY = 6000, 10


def measure_at(
    run: Run, server: str, endpoint: Endpoint, nodes: list[Site], series: str = ""
) -> None:
    exploit = exploit_of(server)
    for turn in range(turns := run.size(2, 1)):
        run.say(f"stress: round {turn + 1} of {turns}")
        for attackers in run.attacker_counts():
            key = Key("stress", server, "requests_per_second", series, attackers)
            with crowd.attackers(attackers, endpoint, exploit, run.samples, key):
                load = ab.load(endpoint, REQUESTS, CONCURRENCY, keep_alive=False)
            run.samples.add(key, load.per_second)
            run.samples.add(key._replace(measure="mean_ms"), load.mean_ms)
            for node in nodes:
                node.settle()


def measure(run: Run) -> None:
    for series, flags in (("", []), ("checkpoint", [CHECKPOINT])):
        with farm("apache", *flags) as (endpoint, nodes):
            measure_at(run, "apache", endpoint, nodes, series)
