"""Users and attackers who keep at it while something else is measured."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.client import Endpoint, Exploit, Request, ordinary_ms
from benchmarks.samples import Key, Samples

# Without this, refused attackers would spin, and the load would be theirs and not the hand-offs'.
PAUSE_AFTER_REFUSAL = 0.1
USER_INTERVAL = 1.0


@contextmanager
def repeating(count: int, stagger: float, step: Callable[[int], float]) -> Iterator[None]:
    """Runs step(index) again and again in each of `count` threads. It returns the pause to make."""
    stop = threading.Event()

    def repeat(index: int) -> None:
        pause = random.Random(index).uniform(0, stagger)
        while not stop.wait(pause):
            pause = step(index)

    with ThreadPoolExecutor(count or 1) as threads:
        running = [threads.submit(repeat, index) for index in range(count)]
        try:
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


@contextmanager
def users(
    count: int, endpoint: Endpoint, request: Request, samples: Samples, key: Key
) -> Iterator[None]:
    """Each sends the request on a new connection once a second."""
    times: list[float] = []

    def visit(_: int) -> float:
        with endpoint.connect() as connection:
            times.append(ordinary_ms(connection, request))
        return USER_INTERVAL

    with repeating(count, USER_INTERVAL, visit):
        yield
    samples.add(key, *times)


@contextmanager
def attackers(
    count: int, endpoint: Endpoint, exploit: Exploit, samples: Samples, key: Key
) -> Iterator[None]:
    """Each sends the exploit again as soon as a decoy has answered it."""
    answers: list[float | None] = []

    def attack(index: int) -> float:
        # On loopback each has a prefix of its own, and so its own share of the limits.
        source = f"127.{index + 1}.0.1" if endpoint.host == "127.0.0.1" else None
        elapsed = exploit.round_trip_ms(endpoint, source)
        answers.append(elapsed)
        return PAUSE_AFTER_REFUSAL if elapsed is None else 0

    started = time.monotonic()
    with repeating(count, PAUSE_AFTER_REFUSAL, attack):
        yield
    seconds = time.monotonic() - started
    handoffs = [each for each in answers if each is not None]
    samples.add(key._replace(measure="attacker_ms"), *handoffs)
    samples.add(key._replace(measure="handoffs_per_second"), len(handoffs) / seconds)
    samples.add(key._replace(measure="refusals_per_second"), answers.count(None) / seconds)
