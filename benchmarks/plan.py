"""How much one run measures."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.samples import Key, Samples


def processor_ticks() -> tuple[int, int]:
    """Those that a hypervisor has withheld from this machine, and all."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[-1], sum(ticks)


@dataclass
class Run:
    quick: bool
    servers: list[str]
    samples: Samples = field(default_factory=Samples)
    started: float = field(default_factory=time.monotonic)

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def attacker_counts(self) -> list[int]:
        return [0, 20] if self.quick else [0, 5, 10, 15, 20]

    def say(self, step: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        print(f"==> {minutes:2}:{seconds:02} {step}", file=sys.stderr, flush=True)

    @contextmanager
    def noting_stolen_time(self, experiment: str) -> Iterator[None]:
        """Round trips of milliseconds show a busy hypervisor at once."""
        before = processor_ticks()
        yield
        stolen, spent = (now - then for now, then in zip(processor_ticks(), before, strict=True))
        self.samples.add(Key("machine", "", "stolen_share", experiment), stolen / max(spent, 1))
        self.say(f"{experiment}: the hypervisor took {stolen / max(spent, 1):.1%} of the time")
