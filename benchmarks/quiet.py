"""A hand-off after a quiet spell, by each method and with each spelling of the probe."""

import time

from benchmarks.client import Exploit, exchange
from benchmarks.detectability import accuracy
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import CHECKPOINT, QUIET_SECONDS, Site, running, spellings_of

# This one reaches back to just before the cache file's body.
SHORT_RANGE = "Range: bytes=-1200,-9223372036854774608"
JITTER_MS = 5


def spellings(server: str) -> list[Exploit]:
    listed = spellings_of(server)
    return [*listed, listed[0].but(headers=(SHORT_RANGE,))] if server == "nginx" else listed


def fixed_answer_ms(stock: Site, exploit: Exploit) -> float:
    time.sleep(QUIET_SECONDS)
    with stock.plain.connect() as connection:
        return exchange(connection, exploit.request).ms


def measure_server(run: Run, server: str) -> None:
    exploits = spellings(server)
    prepared_key, checkpoint_key, stock_key = (
        Key("quiet", server, "round_trip_ms", series)
        for series in ("prepared", "checkpoint", "stock")
    )
    with (
        running(server) as prepared,
        running(server, CHECKPOINT) as checkpoint,
        running(server, "--stock") as stock,
    ):
        for turn in range(run.size(12, len(exploits))):
            x = turn % len(exploits)
            for site, key in ((prepared, prepared_key), (checkpoint, checkpoint_key)):
                site.time_attack(exploits[x], run.samples, key._replace(x=x), quiet=True)
            if turn % 2 == 0:
                run.samples.add(stock_key, fixed_answer_ms(stock, exploits[x]))
        for site in (prepared, checkpoint):
            for incident in site.incidents(100):
                for stage in incident.get("stages", []):
                    series = f"{incident.get('method')}: {stage['name']}"
                    run.samples.add(Key("quiet", server, "stage_ms", series), stage["ms"])
    times = run.samples.at_any_x(stock_key), run.samples.at_any_x(prepared_key)
    run.samples.add(Key("quiet", server, "accuracy"), accuracy(*times, 1, JITTER_MS))


def measure(run: Run) -> None:
    for server in run.servers:
        run.say(f"quiet: {server}")
        measure_server(run, server)
