"""The figures that Kipper is judged by, worked out from the samples."""

import math
import statistics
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


def after_quiet(samples: Samples, server: str) -> list[Figure]:
    def median(series: str) -> float:
        values = samples.at_any_x(Key("quiet", server, "round_trip_ms", series))
        return statistics.median(values) if values else math.nan

    spellings = (
        samples.median(key)
        for key in samples.keys("quiet", "round_trip_ms")
        if (key.server, key.series) == (server, "prepared")
    )
    return [
        Figure("quiet_handoff_ms", "Attacker's round trip after quiet, ms", median("prepared")),
        Figure("quiet_slowest_ms", "Its slowest spelling", max(spellings, default=math.nan)),
        Figure("quiet_checkpoint_ms", "The same by checkpoint", median("checkpoint")),
        Figure("quiet_stock_ms", "The stock server's fixed answer", median("stock")),
        Figure(
            "quiet_vs_checkpoint",
            "Round trip after quiet over the checkpoint's",
            median("prepared") / median("checkpoint"),
            at_most=0.15,
        ),
        Figure(
            "one_timing_accuracy",
            "Right guesses from one timing with 5 ms of jitter",
            samples.median(Key("quiet", server, "accuracy")),
            at_most=0.7,
        ),
    ]


def on_wordpress(samples: Samples, server: str) -> list[Figure]:
    def median(measure: str, series: str) -> float:
        return samples.median(Key("real", server, measure, series))

    quiet, slow = median("quiet_ms", "prepared"), median("quiet_ms", "checkpoint")
    return [
        Figure("wordpress_quiet_handoff_ms", "WordPress: round trip after quiet, ms", quiet),
        Figure("wordpress_quiet_vs_checkpoint", "Over the checkpoint's", quiet / slow, 0.15),
        *(
            Figure(
                f"wordpress_memory_vs_stock ({kind})",
                f"WordPress: memory of 40 workers over stock, {kind}",
                median(f"{kind}_mb", "honey-patched") / median(f"{kind}_mb", "stock"),
                at_most=1.5,
            )
            for kind in ("plain", "modsecurity")
        ),
    ]


def of_lending(samples: Samples, server: str) -> list[Figure]:
    def median(measure: str, series: str = "") -> float:
        return samples.median(Key("lending", server, measure, series))

    def pair(measure: str, label: str, over: str, at_most: float) -> list[Figure]:
        lent, other = median(measure, "lent"), median(measure, over)
        name = f"lent_{measure.removesuffix('_ms')}"
        return [
            Figure(f"{name}_ms", f"{label}, ms", lent),
            Figure(f"{name}_vs_{over}", f"The same over a {over} one", lent / other, at_most),
        ]

    return [
        *pair("quiet_ms", "A first lent request after quiet", "prepared", 1),
        *pair("first_ms", "A first lent request back to back", "prepared", 1),
        *pair("later_ms", "A later request in a lease", "proxied", 3),
        Figure(
            "throughput_vs_lending_off",
            "Throughput of a source with a lease, over lending off",
            median("throughput_vs_off"),
            at_least=0.97,
        ),
    ]


def of_traps(samples: Samples, server: str) -> list[Figure]:
    def median(measure: str, series: str) -> float:
        return samples.median(Key("traps", server, measure, series))

    return [
        *(
            Figure(
                f"module_instructions_vs_stock ({kind})",
                f"The module's instructions over stock: {kind}",
                median(kind, "module") / median(kind, "stock"),
                at_most=1.02,
            )
            for kind in KINDS
        ),
        Figure(
            "traps_1000_vs_10",
            "Instructions with 1,000 traps over 10",
            median("instructions", "1,000 traps") / median("instructions", "10 traps"),
            at_most=1.02,
        ),
        Figure(
            "trap_text_ms",
            "A later trapped request, answered with text, ms",
            median("later_ms", "text"),
        ),
        Figure("trap_php_ms", "The same, answered by PHP", median("later_ms", "PHP")),
    ]


def most_instructions(server: str, kind: str) -> float:
    return 1.3 if (server, kind) == ("lighttpd", "plain, new connections") else 1.05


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
        *after_quiet(samples, server),
        *on_wordpress(samples, server),
        *of_lending(samples, server),
        *of_traps(samples, server),
        Figure("handoff_ms", "Round trip back to back, ms", median(*trip, "redaction on")),
        Figure("handoff_p99_ms", "The same, p99", p99(*trip, "redaction on")),
        Figure("checkpoint_ms", "By checkpoint", median(*trip, "checkpoint")),
        Figure("unredacted_ms", "By checkpoint without redaction", median(*trip, "redaction off")),
        Figure("stock_criu_ms", "Stock CRIU dump plus restore, ms", median(*trip, "stock CRIU")),
        Figure(
            "handoff_vs_stock_criu",
            "Round trip over stock CRIU",
            ratio(*trip, "redaction on", "stock CRIU"),
            at_most=0.3,
        ),
        Figure(
            "redaction_share",
            "Redaction plus verification, share of the hand-off",
            median("servers", "redaction_share"),
        ),
        Figure(
            "checkpoint_redaction_share",
            "The same of a checkpoint",
            median("servers", "redaction_share_of_checkpoint"),
            at_most=0.15,
        ),
        Figure(
            "keys_2000_vs_one",
            "Round trip with 2,000 RSA keys over one",
            ratio("keys", "round_trip_ms", "2,000 keys", "one key"),
            at_most=1.5,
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
                at_most=most_instructions(server, kind),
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
        Figure("pause_ms", "Worker's pause, ms", median("worker", "pause_ms"), at_most=1),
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
