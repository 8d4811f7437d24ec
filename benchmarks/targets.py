"""The figures that Kipper is judged by, worked out from the samples."""

import math
from dataclasses import dataclass

from benchmarks.overhead import KINDS
from benchmarks.samples import Key, Samples, Spread


@dataclass
class Figure:
    name: str
    label: str
    value: float
    at_most: float = math.inf
    at_least: float = -math.inf

    def target(self) -> str:
        if self.at_most < math.inf:
            return f"{self.at_most:g} or less"
        return f"{self.at_least:g} or more" if self.at_least > -math.inf else ""

    def missed(self) -> bool:
        return self.value > self.at_most or self.value < self.at_least


def figures(samples: Samples, server: str) -> list[Figure]:
    """A value is NaN if its experiment was not run."""

    def median(experiment: str, measure: str, series: str = "") -> float:
        return samples.median(Key(experiment, server, measure, series))

    def ratio(experiment: str, measure: str, series: str, over: str) -> float:
        return median(experiment, measure, series) / median(experiment, measure, over)

    def p99(experiment: str, measure: str, series: str) -> float:
        values = samples.values.get(Key(experiment, server, measure, series))
        return Spread.of(values).p99 if values else math.nan

    trip, users = ("servers", "round_trip_ms"), ("overhead", "user_ms")
    sized, crowded = ("servers", "sized_round_trip_ms"), ("worker", "round_trip_ms")
    worker_mb = ("memory", "worker_mb")
    throughput = {kind: median("overhead", "throughput_vs_stock", kind) for kind in KINDS}
    refusals = sum(
        sum(values)
        for key, values in samples.values.items()
        if (key.server, key.measure) == (server, "refusals")
    )
    return [
        Figure("handoff_ms", "Attacker's round trip, ms", median(*trip, "redaction on")),
        Figure("handoff_p99_ms", "The same, p99", p99(*trip, "redaction on")),
        Figure("unredacted_ms", "The same without redaction", median(*trip, "redaction off")),
        Figure("stock_criu_ms", "Stock CRIU dump plus restore, ms", median(*trip, "stock CRIU")),
        Figure(
            "handoff_vs_stock_criu",
            "Round trip over stock CRIU",
            ratio(*trip, "redaction on", "stock CRIU"),
            at_most=0.5,
        ),
        Figure(
            "redaction_share",
            "Redaction plus verification, share of the hand-off",
            median("servers", "redaction_share"),
            at_most=0.15,
        ),
        Figure(
            "payload_36kb_vs_none",
            "Round trip at 36 KB over 0 KB",
            ratio(*sized, "36 KB", "0 KB"),
            at_most=1.1,
        ),
        Figure(
            "idle_5000_vs_none",
            "Round trip with 5,000 idle connections over none",
            ratio(*crowded, "5,000 idle", "none"),
            at_most=1.5,
        ),
        Figure(
            "throughput_vs_stock",
            "Throughput over stock, the worst of four kinds",
            min(throughput.values()),
            at_least=0.97,
        ),
        *(
            Figure(f"throughput_vs_stock ({kind})", f"Throughput: {kind}", value, at_least=0.97)
            for kind, value in throughput.items()
        ),
        *(
            Figure(
                f"instructions_vs_stock ({kind})",
                f"Instructions over stock: {kind}",
                ratio("instructions", kind, "honey-patched", "stock"),
            )
            for kind in KINDS
        ),
        Figure(
            "latency_under_attack_vs_idle",
            "Ordinary median latency with 20 attackers over none",
            ratio(*users, "under attack", "idle"),
            at_most=1.2,
        ),
        Figure("p99_under_attack_ms", "Ordinary p99 with them, ms", p99(*users, "under attack")),
        Figure("p99_idle_ms", "Ordinary p99 without them, ms", p99(*users, "idle")),
        Figure(
            "latency_in_flood_vs_stock",
            "Ordinary median latency in a flood without pauses, over stock in the same flood",
            ratio("overhead", "user_ms_in_flood", "honey-patched", "stock"),
        ),
        Figure("pause_ms", "Worker's pause, ms", median("worker", "pause_ms"), at_most=2),
        Figure(
            "worker_extra_mb",
            "Worker's memory over stock, MB",
            median(*worker_mb, "honey-patched") - median(*worker_mb, "stock"),
            at_most=10,
        ),
        Figure("decoy_mb", "A warm idle decoy, MB", median("memory", "decoy_mb"), at_most=10),
        Figure(
            "snapshot_s",
            "Building a site of 2,000 pages, s",
            median("content", "build_s"),
            at_most=120,
        ),
        Figure(
            "reload_vs_nginx_t",
            "Controller's processor time for a reload with a large map, over nginx -t",
            median("content", "reload_vs_check", "the map changed"),
            at_most=2,
        ),
        Figure(
            "reload_with_new_file_vs_nginx_t",
            "The same when the reload includes a new file",
            median("content", "reload_vs_check", "a file added"),
            at_most=2,
        ),
        Figure("refusals", "Timed attacks that were refused", refusals),
    ]


def summary(samples: Samples, servers: list[str]) -> dict[str, dict[str, float]]:
    return {
        server: {
            figure.name: round(figure.value, 3)
            for figure in figures(samples, server)
            if not math.isnan(figure.value)
        }
        for server in servers
    }
