"""The paper's figure 7: each server's hand-off, beside stock CRIU on the whole stock server."""

from benchmarks.payload import ROOM_FOR_HEADERS, STEPS, carrying, pieces
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import CHECKPOINT, Site, exploit_of, running
from benchmarks.stock_criu import checkpointable


def add_stages(run: Run, site: Site, count: int, suffix: str = "") -> None:
    for incident in site.incidents(count):
        if incident["outcome"] != "decoy":
            continue
        stages = {stage["name"]: stage["ms"] for stage in incident["stages"]}
        for name, ms in stages.items():
            run.samples.add(Key("servers", site.server, f"stage_ms{suffix}", name), ms)
        share = (stages["redact"] + stages["verify"]) / incident["handoff_ms"]
        run.samples.add(Key("servers", site.server, f"redaction_share{suffix}"), share)


def measure_server(run: Run, server: str) -> None:
    exploit, turns = exploit_of(server), run.size(20, 8)
    key = Key("servers", server, "round_trip_ms")
    with running(server, ROOM_FOR_HEADERS[server]) as site:
        with (
            running(server, CHECKPOINT) as slow,
            running(server, "--no-redaction") as whole,
            running(server, "--stock") as stock,
            checkpointable(stock) as dump_and_restore,
        ):
            for _ in range(turns):
                run.samples.add(key._replace(series="stock CRIU"), dump_and_restore())
                whole.time_attack(exploit, run.samples, key._replace(series="redaction off"), True)
                site.time_attack(exploit, run.samples, key._replace(series="redaction on"), True)
                slow.time_attack(exploit, run.samples, key._replace(series="checkpoint"), True)
            add_stages(run, slow, turns, "_of_checkpoint")
        add_stages(run, site, turns)
        for _ in range(2 * turns):
            for series, steps in (("0 KB", 0), ("36 KB", STEPS)):
                sized = Key("servers", server, "sized_round_trip_ms", series)
                site.time_attack(carrying(exploit, pieces(steps)), run.samples, sized)


def measure(run: Run) -> None:
    for server in run.servers:
        run.say(f"servers: {server}")
        measure_server(run, server)
