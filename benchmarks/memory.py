"""The memory that a worker and a warm decoy take."""

import re
import statistics
from pathlib import Path

from benchmarks import ab
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import Site, running

# All that cannot be reclaimed, the kernel's share included.
HOST_FIELDS = ["AnonPages", "Shmem", "SUnreclaim", "KernelStack", "PageTables", "Percpu"]


def megabytes(path: str, fields: list[str]) -> float:
    sizes = dict(re.findall(r"^(\w+):\s+(\d+) kB", Path(path).read_text(), re.M))
    return sum(int(sizes[field]) for field in fields) * 1024 / 1e6


def worker_mb(site: Site) -> float:
    """Resident memory, after traffic of both kinds."""
    ab.load(site.plain, 2000, 20, keep_alive=True)
    ab.load(site.tls, 200, 20, keep_alive=True)
    return max(megabytes(f"/proc/{pid}/smaps_rollup", ["Rss"]) for pid in site.workers())


def host_mb(server: str, warm: int) -> float:
    before = megabytes("/proc/meminfo", HOST_FIELDS)
    with running(server, warm=warm):
        return megabytes("/proc/meminfo", HOST_FIELDS) - before


def measure(run: Run) -> None:
    few, many = 1, run.size(41, 21)
    for server in run.servers:
        run.say(f"memory: {server}")
        for build, flags in (("stock", ["--stock"]), ("honey-patched", [])):
            with running(server, *flags, warm=1) as site:
                run.samples.add(Key("memory", server, "worker_mb", build), worker_mb(site))
        growth = [host_mb(server, many) - host_mb(server, few) for _ in range(run.size(3, 1))]
        run.samples.add(Key("memory", server, "decoy_mb"), statistics.median(growth) / (many - few))
