"""How well timing alone tells a hand-off from a really unfixed server."""

import random
import statistics

from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import exploit_of, running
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
    with running(SERVER) as site, unfixed_site() as unfixed:
        for _ in range(run.size(100, 20)):
            site.time_attack(exploit, run.samples, handoff)
            if (elapsed := exploit.round_trip_ms(unfixed.plain)) is None:
                raise RuntimeError("the unfixed server did not give the unfixed answer")
            run.samples.add(real, elapsed)
    times = run.samples.values[real], run.samples.values[handoff]
    for jitter in JITTER_MS:
        for timings in TIMINGS:
            key = Key("detectability", SERVER, "accuracy", f"{jitter} ms of jitter", timings)
            run.samples.add(key, accuracy(*times, timings, jitter))
