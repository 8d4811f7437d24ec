"""A hand-off from one busy worker: what its other connections cost it, and what it costs them."""

import os
import resource
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.client import Exploit, ordinary_ms, read_answer
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import Site, exploit_of, running, wait_until

IDLE, NEIGHBOURS = 5000, 100
ONE_WORKER = {
    "nginx": ["--variant=one-worker"],
    "apache": [
        "--include=StartServers 1\nServerLimit 1\nMaxRequestWorkers 25\nMinSpareThreads 1\n"
        "AsyncRequestWorkerFactor 1000"
    ],
    "lighttpd": [],
}


def make_room(site: Site) -> None:
    """The demo's nginx takes 1,024 connections."""
    if site.server != "nginx":
        return
    config, before = site.dir / "conf/server.conf", set(site.workers())
    config.write_text(
        config.read_text().replace("worker_connections 1024", "worker_connections 8192")
    )
    os.kill(site.server_pid, signal.SIGHUP)
    wait_until(lambda: not before & set(site.workers()) and site.answers(), "nginx to reload")
    site.settle()


@contextmanager
def connections(site: Site, count: int) -> Iterator[list[socket.socket]]:
    with ExitStack() as stack:
        opened = []
        for _ in range(count):
            opened.append(stack.enter_context(site.plain.connect()))
            ordinary_ms(opened[-1])
        yield opened
        # Raises if the server has let the oldest go.
        ordinary_ms(opened[0])


def pause_ms(site: Site, exploit: Exploit, neighbour: socket.socket) -> float | None:
    """How much longer a neighbour waits for a request that comes just behind the exploit."""
    usual = min(ordinary_ms(neighbour) for _ in range(3))
    with site.plain.connect() as attacker:
        ordinary_ms(attacker)
        attacker.sendall(exploit.request.encode())
        # A worker that finds both ready may answer the neighbour first.
        waited = max(ordinary_ms(neighbour) for _ in range(2))
        worked = exploit.worked(read_answer(attacker, time.perf_counter()))
    site.settle()
    return waited - usual if worked else None


def measure_server(run: Run, server: str) -> None:
    exploit, turns = exploit_of(server), run.size(20, 6)
    key = Key("worker", server, "round_trip_ms")
    with (
        running(server, *ONE_WORKER[server]) as quiet,
        running(server, *ONE_WORKER[server]) as busy,
    ):
        make_room(quiet)
        make_room(busy)
        with connections(busy, IDLE):
            for _ in range(turns):
                quiet.time_attack(exploit, run.samples, key._replace(series="none"))
                busy.time_attack(exploit, run.samples, key._replace(series="5,000 idle"))
        with connections(quiet, NEIGHBOURS) as neighbours:
            pauses = [pause_ms(quiet, exploit, neighbours[-1]) for _ in range(turns)]
    run.samples.add(Key("worker", server, "pause_ms"), *(ms for ms in pauses if ms is not None))


def measure(run: Run) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * IDLE), most))
    for server in run.servers:
        run.say(f"worker: {server}")
        measure_server(run, server)
