"""Each of the paper's figures as measured here, with the numbers that the paper reports."""

from collections import defaultdict
from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.samples import Key, Samples, Spread

# Araujo, Hamlen, Biedermann and Katzenbeisser, "From Patches to Honey-Patches", CCS 2014.
PAPER_MS = {"apache": 400, "nginx": 156, "lighttpd": 92}
PAPER_APACHE_UNREDACTED_MS = 150
PAPER_USER_MS = (1.7, 2.5)
PAPER_PER_SECOND = (169, 312)
PAPER_COLOUR = "#888888"
LABELS = {"": "prepared", "redaction on": "prepared", "redaction off": "checkpoint, unredacted"}


def curves(axes: Axes, samples: Samples, experiment: str, measure: str) -> None:
    """Medians, in a band from the first quartile to the third."""
    by_series: dict[str, dict[float, Spread]] = defaultdict(dict)
    for key in samples.keys(experiment, measure):
        by_series[LABELS.get(key.series, key.series)][key.x] = Spread.of(samples.values[key])
    for series, points in by_series.items():
        xs = sorted(points)
        spreads = [points[x] for x in xs]
        axes.plot(xs, [each.median for each in spreads], marker=".", label=series)
        low = [each.first_quartile for each in spreads]
        axes.fill_between(xs, low, [each.third_quartile for each in spreads], alpha=0.2)


def payload(axes: Axes, samples: Samples) -> None:
    curves(axes, samples, "payload", "round_trip_ms")
    axes.axhline(PAPER_MS["apache"], color=PAPER_COLOUR, label="paper, on")
    axes.axhline(PAPER_APACHE_UNREDACTED_MS, color=PAPER_COLOUR, ls="--", label="paper, off")
    axes.set(title="6a. Payload size", xlabel="KB of headers", ylabel="round trip, ms")
    axes.set(yscale="log", ylim=(1, 600))


def bodies(axes: Axes, samples: Samples) -> None:
    curves(axes, samples, "payload", "round_trip_with_body_ms")
    axes.set(title="Beyond 6a: bodies", xlabel="KB of body", ylabel="round trip, ms")
    axes.set(xscale="log", ylim=(0, None))


def concurrency(axes: Axes, samples: Samples) -> None:
    curves(axes, samples, "concurrency", "user_ms")
    axes.axhspan(*PAPER_USER_MS, color=PAPER_COLOUR, alpha=0.3, label="paper")
    axes.set(title="6b. Ordinary users", xlabel="users", ylabel="round trip, ms", ylim=(0, None))


def stress_rate(axes: Axes, samples: Samples) -> None:
    curves(axes, samples, "stress", "requests_per_second")
    axes.axhspan(*PAPER_PER_SECOND, color=PAPER_COLOUR, alpha=0.3, label="paper")
    axes.set(title="6c. Farm: rate", xlabel="attackers", ylabel="requests a second", ylim=(0, None))


def stress_time(axes: Axes, samples: Samples) -> None:
    curves(axes, samples, "stress", "mean_ms")
    axes.set(title="6c. Farm: time", xlabel="attackers", ylabel="mean, ms", ylim=(0, None))


def handoff_rate(axes: Axes, samples: Samples) -> None:
    curves(axes, samples, "stress", "handoffs_per_second")
    axes.set(title="6c. Farm: hand-offs", xlabel="attackers", ylabel="a second", ylim=(0, None))


def servers(axes: Axes, samples: Samples) -> None:
    names = list(dict.fromkeys(key.server for key in samples.keys("servers")))
    heights: dict[str, list[float]] = {
        series: [samples.median(Key("servers", name, "round_trip_ms", series)) for name in names]
        for series in ("redaction on", "checkpoint", "redaction off", "stock CRIU")
    }
    heights["paper"] = [PAPER_MS[name] for name in names]
    for index, (series, values) in enumerate(heights.items()):
        places = [place + (index - 2) / 6 for place in range(len(names))]
        colour = PAPER_COLOUR if series == "paper" else None
        bars = axes.bar(places, values, width=1 / 6, label=LABELS.get(series, series), color=colour)
        axes.bar_label(bars, fmt="%.0f", fontsize="x-small")
    axes.set_xticks(range(len(names)), names)
    axes.set(title="7. Servers", ylabel="round trip, ms")


def detectability(axes: Axes, samples: Samples) -> None:
    curves(axes, samples, "detectability", "accuracy")
    axes.axhline(0.5, color=PAPER_COLOUR, label="a guess")
    axes.set(title="Detectability", xlabel="timings", ylabel="best accuracy", xscale="log")


PLOTS: list[tuple[str, Callable[[Axes, Samples], None]]] = [
    ("payload", payload),
    ("payload", bodies),
    ("concurrency", concurrency),
    ("servers", servers),
    ("stress", stress_rate),
    ("stress", stress_time),
    ("stress", handoff_rate),
    ("detectability", detectability),
]


def draw(samples: Samples) -> Figure:
    wanted = [plot for experiment, plot in PLOTS if samples.keys(experiment)]
    rows = max(1, (len(wanted) + 1) // 2)
    figure = Figure(figsize=(10, 3 * rows), layout="constrained")
    for index, plot in enumerate(wanted):
        axes = figure.add_subplot(rows, 2, index + 1)
        plot(axes, samples)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(fontsize="x-small", frameon=False, ncols=2)
    return figure
