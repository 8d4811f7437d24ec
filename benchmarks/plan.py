"""How much one run measures."""

import sys
import time
from dataclasses import dataclass, field

from benchmarks.samples import Samples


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
