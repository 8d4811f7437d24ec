"""The paper's figure 6a: the attacker's round trip by the size of the request."""

import secrets
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.client import Exploit
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import CHECKPOINT, exploit_of, running

STEP_BYTES, STEPS = 1200, 30
BODY_KB = [100, 1000, 10_000]
# Apache takes 36 KB of headers as it is.
ROOM_FOR_HEADERS = {
    "nginx": "--include=large_client_header_buffers 8 8k;",
    "apache": "--include=",
    "lighttpd": "--include=server.max-request-field-size = 65535",
}


def pieces(steps: int) -> list[str]:
    return [secrets.token_hex(STEP_BYTES // 2) for _ in range(steps)]


def carrying(exploit: Exploit, padding: list[str]) -> Exploit:
    return replace(exploit, request=exploit.request.padded(padding))


def share_in_images(server: str) -> float:
    """Shows that the payload is part of what a hand-off redacts, verifies and gives the decoy."""
    padding = pieces(STEPS)
    with (
        tempfile.TemporaryDirectory() as kept,
        running(server, ROOM_FOR_HEADERS[server], "--keep-images", kept, warm=1) as site,
    ):
        if carrying(exploit_of(server), padding).round_trip_ms(site.plain) is None:
            raise RuntimeError("the exploit with a payload did not reach a decoy")
        pages = b"".join(path.read_bytes() for path in Path(kept).glob("*/pages-*.img"))
    return sum(piece.encode() in pages for piece in padding) / STEPS


def measure(run: Run) -> None:
    server = "apache"
    exploit = exploit_of(server)
    points = {
        ("round_trip_ms", steps * STEP_BYTES / 1000): carrying(exploit, pieces(steps))
        for steps in range(0, STEPS + 1, run.size(1, 10))
    }
    for size in BODY_KB:
        points["round_trip_with_body_ms", size] = exploit.but(body=b"x" * size * 1000)

    run.samples.add(Key("payload", server, "share_in_images"), share_in_images(server))
    with (
        running(server) as prepared,
        running(server, CHECKPOINT) as checkpoint,
        running(server, "--no-redaction") as whole,
    ):
        sites = {"redaction on": prepared, "checkpoint": checkpoint, "redaction off": whole}
        # Every size in each round, so that drift does not look like a slope.
        for turn in range(turns := run.size(5, 2)):
            run.say(f"payload: round {turn + 1} of {turns}")
            for (name, kilobytes), attack in points.items():
                for series, site in sites.items():
                    key = Key("payload", server, name, series, kilobytes)
                    site.time_attack(attack, run.samples, key)
