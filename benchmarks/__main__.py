"""Runs the experiments, and writes their results under build/bench."""

import argparse
import os
import subprocess
import sys
from urllib.parse import urlsplit

from benchmarks import (
    concurrency,
    content,
    detectability,
    instructions,
    lending,
    many_keys,
    memory,
    overhead,
    payload,
    quiet,
    real_sites,
    report,
    servers,
    stress,
    traps,
    worker,
)
from benchmarks.client import Endpoint
from benchmarks.plan import Run
from benchmarks.site import BUILD, HEADLINE

EXPERIMENTS = {
    "quiet": quiet.measure,
    "lending": lending.measure,
    "servers": servers.measure,
    "real": real_sites.measure,
    "keys": many_keys.measure,
    "payload": payload.measure,
    "concurrency": concurrency.measure,
    "stress": stress.measure,
    "worker": worker.measure,
    "overhead": overhead.measure,
    "memory": memory.measure,
    "content": content.measure,
    "detectability": detectability.measure,
    "instructions": instructions.measure,
    "traps": traps.measure,
}
TOO_SLOW_FOR_QUICK = {"real", "keys", "instructions", "traps"}


def endpoint(url: str) -> Endpoint:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path not in ("", "/"):
        raise argparse.ArgumentTypeError(f"{url!r} is not of the form http://HOST:PORT")
    tls = parts.scheme == "https"
    return Endpoint(parts.hostname, parts.port or (443 if tls else 80), tls)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH='...'", description=__doc__)
    parser.add_argument("servers", nargs="*", help=f"some of: {', '.join(HEADLINE)}")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--only", action="append", choices=EXPERIMENTS, help="run this experiment")
    only.add_argument("--farm", type=endpoint, metavar="URL", help="run 6c on a farm of your own")
    arguments = parser.parse_args()
    if unknown := set(arguments.servers) - set(HEADLINE):
        parser.error(f"there is no server {unknown.pop()!r}; choose from: {', '.join(HEADLINE)}")
    if arguments.farm and len(arguments.servers) != 1:
        parser.error("with --farm, name the one server that its nodes run")
    if not arguments.farm and os.geteuid() != 0:
        parser.error("the benchmarks need root: run `sudo make bench`")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    run = Run(os.environ.get("QUICK", "0") not in ("", "0"), arguments.servers or list(HEADLINE))
    usual = [name for name in EXPERIMENTS if not (run.quick and name in TOO_SLOW_FOR_QUICK)]
    try:
        if arguments.farm:
            stress.measure_at(run, run.servers[0], arguments.farm, nodes=[])
        else:
            for name in arguments.only or usual:
                with run.noting_stolen_time(name):
                    EXPERIMENTS[name](run)
    finally:
        # What was measured before a failure is kept.
        if run.samples.values:
            report.write(run, BUILD / "bench")
            run.say(f"wrote {BUILD}/bench/report.html, on {run.samples.machine}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")
