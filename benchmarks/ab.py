"""Ordinary traffic and floods, from ApacheBench."""

import csv
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.site import Exploit, Site


@dataclass
class Load:
    per_second: float
    median_ms: float
    p99_ms: float


def load(url: str, seconds: int, concurrency: int, keep_alive: bool) -> Load:
    with tempfile.NamedTemporaryFile("r") as percentiles:
        command = ["ab", "-q", "-t", str(seconds), "-n", "2000000", "-c", str(concurrency)]
        command += ["-e", percentiles.name, *(["-k"] if keep_alive else []), url]
        report = subprocess.check_output(command, text=True, timeout=seconds + 60)
        rate = re.search(r"Requests per second:\s+([\d.]+)", report)
        if not rate or not re.search(r"Failed requests:\s+0\n", report) or "Non-2xx" in report:
            raise RuntimeError(f"ordinary requests failed:\n{report}")
        times = {row[0]: row[1] for row in csv.reader(percentiles)}
    return Load(float(rate[1]), float(times["50"]), float(times["99"]))


@contextmanager
def flood(site: Site, exploit: Exploit, attackers: int) -> Iterator[None]:
    """Each attacker sends the exploit again as soon as it is answered, for at most a minute."""
    headers = [word for pair in exploit.headers.items() for word in ("-H", ": ".join(pair))]
    command = ["ab", "-q", "-r", "-t", "60", "-n", "2000000", "-c", str(attackers), *headers]
    with subprocess.Popen([*command, site.url(exploit.path)], stdout=subprocess.DEVNULL) as ab:
        try:
            yield
        finally:
            ab.send_signal(signal.SIGINT)
