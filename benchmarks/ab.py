"""Ordinary traffic and floods, from ApacheBench."""

import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.client import PAGE, Endpoint, Request


@dataclass
class Load:
    per_second: float
    mean_ms: float


def load(endpoint: Endpoint, requests: int, concurrency: int, keep_alive: bool) -> Load:
    command = ["ab", "-q", "-n", str(requests), "-c", str(concurrency)]
    command += [*(["-k"] if keep_alive else []), endpoint.url(PAGE.path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise RuntimeError(f"ab could not load {command[-1]}: {done.stderr.strip()}")
    report = done.stdout
    rate = re.search(r"Requests per second:\s+([\d.]+)", report)
    if not rate or not re.search(r"Failed requests:\s+0\n", report) or "Non-2xx" in report:
        raise RuntimeError(f"ordinary requests failed:\n{report}")
    per_second = float(rate[1])
    return Load(per_second, 1000 * concurrency / per_second)


@contextmanager
def flood(endpoint: Endpoint, request: Request, senders: int) -> Iterator[None]:
    """Each sender repeats the request as soon as it is answered, for at most a minute."""
    headers = [word for header in request.headers for word in ("-H", header)]
    command = ["ab", "-q", "-r", "-t", "60", "-n", "2000000", "-c", str(senders), *headers]
    with subprocess.Popen([*command, endpoint.url(request.path)], stdout=subprocess.DEVNULL) as ab:
        try:
            yield
        finally:
            ab.send_signal(signal.SIGINT)
