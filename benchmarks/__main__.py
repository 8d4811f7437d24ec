"""Measures each server, and writes samples.csv and summary.json under build/bench."""

import csv
import json
import os
import platform
import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import ab
from benchmarks.site import BUILD, HEADLINE, Exploit, running
from benchmarks.stock_criu import checkpointable

QUICK = bool(os.environ.get("QUICK"))
HANDOFFS, PAIRS = (10, 3) if QUICK else (20, 9)
WARM, ATTACKERS, USERS = 4, 20, 4
DEFAULT_LIMITS = (
    "admission = { address_per_minute = 20, prefix_per_minute = 60,"
    " address_at_once = 4, prefix_at_once = 8 }"
)

Samples = dict[str, list[float]]


def measure_handoffs(server: str, samples: Samples) -> None:
    exploit = Exploit.of(server)
    with (
        running(server, f"--settings=decoys.warm = {WARM}") as site,
        running(server, "--stock") as stock,
        checkpointable(stock) as dump_and_restore,
    ):
        for _ in range(HANDOFFS):
            site.settle(WARM)
            samples["stock_criu_ms"].append(dump_and_restore())
            elapsed = site.attack_ms(exploit)
            samples["refusals"].append(elapsed is None)
            if elapsed is not None:
                samples["handoff_ms"].append(elapsed)


def measure_ordinary_traffic(server: str, samples: Samples) -> None:
    settings = [f"--settings=decoys.warm = {WARM}", f"--settings={DEFAULT_LIMITS}"]
    with running(server, *settings) as site, running(server, "--stock") as stock:
        for name, keep_alive in [
            ("throughput_vs_stock", True),
            ("throughput_vs_stock_without_keep_alive", False),
        ]:
            for pair in range(PAIRS):
                # Each goes first in turn.
                order = [site, stock] if pair % 2 else [stock, site]
                rates = {
                    each.dir: ab.load(each.url("/index.html"), 1, USERS, keep_alive).per_second
                    for each in order
                }
                samples[name].append(rates[site.dir] / rates[stock.dir])

        for _ in range(PAIRS):
            site.settle(WARM)
            idle = ab.load(site.url("/index.html"), 1, USERS, keep_alive=True)
            with ab.flood(site, Exploit.of(server), ATTACKERS):
                attacked = ab.load(site.url("/index.html"), 1, USERS, keep_alive=True)
            samples["latency_under_attack_vs_idle"].append(attacked.median_ms / idle.median_ms)
            samples["p99_under_attack_vs_idle"].append(attacked.p99_ms / idle.p99_ms)
        if site.count("decoy") == 0:
            raise RuntimeError("the flood never reached a decoy")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{os.cpu_count()} cores, {model and model[1]}, Linux {platform.release()}, {system}"


def main() -> None:
    output = BUILD / "bench"
    output.mkdir(exist_ok=True)
    summary = {}
    with open(output / "samples.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["machine", "server", "measure", "value"])
        for server in sys.argv[1:] or HEADLINE:
            samples: Samples = defaultdict(list)
            for measure in (measure_handoffs, measure_ordinary_traffic):
                print(f"==> {server}: {measure.__name__.replace('_', ' ')}", flush=True)
                measure(server, samples)
            refusals = sum(samples.pop("refusals"))
            summary[server] = {
                name: round(statistics.median(each), 3) for name, each in samples.items()
            }
            summary[server]["refusals"] = refusals
            for name, values in samples.items():
                rows.writerows([machine(), server, name, value] for value in values)
                print(
                    f"    {name}: median {summary[server][name]}, from {min(values):.2f} to {max(values):.2f}"
                )
    (output / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    print(f"==> wrote {output}/summary.json and samples.csv, on {machine()}")


if __name__ == "__main__":
    main()
