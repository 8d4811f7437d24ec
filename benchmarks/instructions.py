"""Instructions for each ordinary request, outside the kernel."""

import re
import tempfile
from pathlib import Path

from benchmarks import ab
from benchmarks.overhead import KINDS
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import Site, running, wait_until
from benchmarks.worker import ONE_WORKER

# Callgrind would count each byte that `rep stosb` or `rep movsb` handles as one instruction.
NO_REP = "GLIBC_TUNABLES=glibc.cpu.hwcaps=-ERMS"
CALLGRIND = ["env", NO_REP, "valgrind", "--tool=callgrind", "--vgdb=no"]
# A honey-patched server's start varies by about a million instructions, which these dilute.
EXTRA_REQUESTS = 10_000


def total(site: Site, tls: bool, keep_alive: bool, requests: int, has_traps: bool) -> int:
    """Counts one life of the server, from its start to its end."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        server = site.start_server([*CALLGRIND, f"--callgrind-out-file={folder}/%p"])
        try:
            wait_until(site.answers, "the server under callgrind")
            # Callgrind made its file as root, and lighttpd is no longer root when it ends.
            for path in Path(folder).iterdir():
                path.chmod(0o666)
            ab.load(site.tls if tls else site.plain, requests, 1, keep_alive)
            maps = (Path(f"/proc/{pid}/maps").read_text() for pid in site.workers())
            if has_traps != any(".traps-" in each for each in maps):
                raise RuntimeError(
                    f"{site.server} was to run with{'' if has_traps else 'out'} traps"
                )
        finally:
            server.terminate()
            server.wait(120)
        texts = [path.read_text(errors="replace") for path in Path(folder).iterdir()]
    return sum(
        int(found[1]) for text in texts if (found := re.search(r"^totals: (\d+)", text, re.M))
    )


def per_request(site: Site, kind: str, has_traps: bool) -> float:
    """The site's own server must have stopped."""
    tls, keep_alive = KINDS[kind]
    few, extra = (10, 20) if tls and not keep_alive else (500, EXTRA_REQUESTS)
    short = total(site, tls, keep_alive, few, has_traps)
    more = total(site, tls, keep_alive, few + extra, has_traps) - short
    if more <= 0:
        raise RuntimeError(f"callgrind counted nothing for {site.server}")
    return more / extra


def measure(run: Run) -> None:
    for server in run.servers:
        run.say(f"instructions: {server}")
        for build, flags in (("stock", ["--stock"]), ("honey-patched", [])):
            # One worker, since starting another would count too.
            with running(server, *ONE_WORKER[server], *flags, warm=1) as site:
                site.stop_server()
                for kind in KINDS:
                    key = Key("instructions", server, kind, build)
                    run.samples.add(key, per_request(site, kind, build != "stock"))
