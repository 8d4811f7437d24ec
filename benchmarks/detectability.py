"""How well timing alone tells a hand-off from a really unfixed server, after a quiet spell."""

import random
import statistics
import time

from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import CHECKPOINT, QUIET_SECONDS, exploit_of, running
from benchmarks.unfixed import FLAW, SERVER, unfixed_site

TIMINGS, JITTER_MS, TRIALS = (1, 10, 100), (0, 5, 20), 2000


def best_accuracy(fast: list[float], slow: list[float]) -> float:
    """The share of right guesses with the best threshold, for two lists of one length."""
    ordered = sorted([(value, 1) for value in fast] + [(value, -1) for value in slow])
    lead = best = 0
    for _, side in ordered:
        lead += side
        best = max(best, abs(lead))
    return 0.5 + best / len(ordered)


def accuracy(unfixed: list[float], handoffs: list[float], timings: int, jitter_ms: float) -> float:
    """An observer draws some timings, each with normal jitter, and goes by the best summary."""
    chance = random.Random(1)

    def observe(times: list[float]) -> list[list[float]]:
        return [
            [ms + chance.gauss(0, jitter_ms) for ms in chance.choices(times, k=timings)]
            for _ in range(TRIALS)
        ]

    fast, slow = observe(unfixed), observe(handoffs)
    return max(
        best_accuracy([summary(each) for each in fast], [summary(each) for each in slow])
        for summary in (statistics.fmean, statistics.median)
    )


def measure(run: Run) -> None:
    run.say("detectability")
    exploit = exploit_of(SERVER, FLAW)
    handoff = Key("detectability", SERVER, "round_trip_ms", "hand-off")
    real = handoff._replace(series="unfixed server")
    slow = handoff._replace(series="checkpoint")
    with (
        running(SERVER) as site,
        running(SERVER, CHECKPOINT) as checkpoint,
        unfixed_site() as unfixed,
    ):
        for turn in range(run.size(15, 3)):
            site.time_attack(exploit, run.samples, handoff, quiet=True)
            if turn % 3 == 0:
                checkpoint.time_attack(exploit, run.samples, slow, quiet=True)
            time.sleep(QUIET_SECONDS)
            if (elapsed := exploit.round_trip_ms(unfixed.plain)) is None:
                raise RuntimeError("the unfixed server did not give the unfixed answer")
            run.samples.add(real, elapsed)
    for moved, suffix in ((handoff, ""), (slow, ", checkpoint")):
        times = run.samples.values[real], run.samples.values[moved]
        for jitter in JITTER_MS:
            for timings in TIMINGS:
                series = f"{jitter} ms of jitter{suffix}"
                key = Key("detectability", SERVER, "accuracy", series, timings)
                run.samples.add(key, accuracy(*times, timings, jitter))
