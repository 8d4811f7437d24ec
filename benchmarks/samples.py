"""Raw samples, as they are kept in samples.csv, and their statistics."""

import csv
import math
import os
import platform
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Key(NamedTuple):
    experiment: str
    server: str
    measure: str
    series: str = ""
    x: float = 0


@dataclass(frozen=True)
class Spread:
    count: int
    median: float
    first_quartile: float
    third_quartile: float
    p99: float

    @classmethod
    def of(cls, values: list[float]) -> "Spread":
        ordered = sorted(values)

        def rank(share: float) -> float:
            return ordered[math.ceil(share * len(ordered)) - 1]

        return cls(len(ordered), statistics.median(ordered), rank(0.25), rank(0.75), rank(0.99))


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{os.cpu_count()} cores, {model and model[1]}, Linux {platform.release()}, {system}"


class Samples:
    def __init__(self) -> None:
        self.machine = machine()
        self.values: dict[Key, list[float]] = defaultdict(list)

    def add(self, key: Key, *values: float) -> None:
        if values:
            self.values[key] += values

    def add_attack(self, key: Key, round_trip_ms: float | None) -> None:
        """Adds one round trip, or else one refusal."""
        if round_trip_ms is None:
            self.add(key._replace(measure="refusals"), 1)
        else:
            self.add(key, round_trip_ms)

    def at_any_x(self, key: Key) -> list[float]:
        return [
            value
            for other, values in self.values.items()
            if other._replace(x=key.x) == key
            for value in values
        ]

    def median(self, key: Key) -> float:
        """NaN for what was not measured."""
        return statistics.median(self.values[key]) if key in self.values else math.nan

    def keys(self, experiment: str, measure: str | None = None) -> Iterable[Key]:
        return [
            key
            for key in self.values
            if key.experiment == experiment and measure in (None, key.measure)
        ]

    def write(self, path: Path) -> None:
        with open(path, "w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["machine", *Key._fields, "value"])
            for key, values in self.values.items():
                rows.writerows([self.machine, *key, f"{value:.6g}"] for value in values)
