"""A demo site to measure."""

import http.client
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from benchmarks.client import Endpoint, Exploit, ordinary_ms
from benchmarks.samples import Key, Samples

BUILD = Path(__file__).resolve().parents[1] / "build"
KIPPER = BUILD / "bin/kipper"
HEADLINE = {"nginx": "CVE-2017-7529", "apache": "CVE-2021-41773", "lighttpd": "CVE-2018-19052"}
WARM = 4  # the controller's default
CHECKPOINT = "--settings=decoys.handoff = 'checkpoint'"
# By then a machine's caches are cold and its processors asleep, as they are when a real attack comes.
QUIET_SECONDS = 3
COMMANDS = {
    "nginx": ["sbin/nginx", "-g", "daemon off;", "-c"],
    "apache": ["sbin/apache2", "-DFOREGROUND", "-f"],
    "lighttpd": ["sbin/lighttpd", "-D", "-m", "modules", "-f"],
}


def kipper(*arguments: str) -> Any:
    return json.loads(subprocess.check_output([KIPPER, *arguments, "--json"], timeout=60))


def spellings_of(server: str, flaw: str | None = None) -> list[Exploit]:
    """A manifest's first two probes."""
    wanted = (server, flaw or HEADLINE[server])
    listed = kipper("patches", "list")
    patch = next(each for each in listed if (each["server"], each["id"]) == wanted)
    return [Exploit.from_probe(probe) for probe in patch["probes"][:2]]


def exploit_of(server: str, flaw: str | None = None) -> Exploit:
    return spellings_of(server, flaw)[0]


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited 2 minutes for {what}")
        time.sleep(0.01)


def children(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(word) for task in tasks for word in task.read_text().split()]


class Controlled:
    """A server with a controller that keeps `warm` decoys."""

    def __init__(self, state: Path, warm: int) -> None:
        self.state, self.warm = state, warm

    def status(self) -> Any:
        # Running the command would disturb what is being measured.
        with closing(http.client.HTTPConnection("controller")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(60)
            connection.sock.connect(str(self.state / "admin.sock"))
            connection.request("GET", "/status")
            return json.load(connection.getresponse())

    def handoffs(self) -> int:
        return sum(each["count"] for each in self.status()["counts"] if each["outcome"] == "decoy")

    def await_warm(self) -> None:
        wait_until(lambda: self.status()["pools"][0]["warm"] >= self.warm, "the pool to fill")

    def settle(self) -> None:
        """Waits until the controller has nothing left to do."""

        def idle() -> bool:
            pool = self.status()["pools"][0]
            return bool(pool["warm"] >= self.warm and pool["in_use"] == 0)

        wait_until(idle, "the pool to fill")

    def timed(self, attack: Callable[[], float | None], quiet: bool) -> float | None:
        """Checks an attack's success against the controller's count, and lets the site settle."""
        before = self.handoffs()
        time.sleep(QUIET_SECONDS if quiet else 0)
        elapsed = attack()
        self.settle()
        if elapsed is not None and self.handoffs() != before + 1:
            raise RuntimeError("an exploit seemed to work, yet the controller counted no hand-off")
        return elapsed


class Site(Controlled):
    def __init__(self, server: str, facts: Any, host: str, warm: int) -> None:
        self.server, self.dir = server, Path(facts["site"])
        super().__init__(self.dir / "state", warm)
        self.config: str = facts["config"]
        self.server_pid: int = facts["server_pid"]
        self.controller_pid: int = facts["controller_pid"]
        self.plain = Endpoint(host, facts["http_port"])
        self.tls = Endpoint(host, facts["https_port"], tls=True)

    def incidents(self, last: int) -> Any:
        return kipper("--config", self.config, "incidents", "list", f"--last={last}")

    def build(self) -> None:
        command = [str(KIPPER), "--config", self.config, "decoy", "build"]
        subprocess.run(command, check=True, capture_output=True)

    def workers(self) -> list[int]:
        return [self.server_pid] if self.server == "lighttpd" else children(self.server_pid)

    def time_attack(
        self, exploit: Exploit, samples: Samples, key: Key, tls: bool = False, quiet: bool = False
    ) -> None:
        endpoint = self.tls if tls else self.plain
        samples.add_attack(key, self.timed(lambda: exploit.round_trip_ms(endpoint), quiet))

    def answers(self) -> bool:
        with suppress(OSError), self.plain.connect() as connection:
            return ordinary_ms(connection) > 0
        return False

    def stop_server(self) -> None:
        os.kill(self.server_pid, signal.SIGTERM)
        wait_until(lambda: not Path(f"/proc/{self.server_pid}").exists(), "the server to stop")

    def start_server(self, wrapper: Sequence[str] = ()) -> "subprocess.Popen[bytes]":
        """Runs the stopped server again, as a child of this process."""
        program, *arguments = COMMANDS[self.server]
        command = [str(self.dir / program), *arguments, str(self.dir / "conf/server.conf")]
        environment = {
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": str(self.dir / "lib"),
            "HP_SOCKET": str(self.dir / "run/workers.sock"),
        }
        quiet = subprocess.DEVNULL
        server = subprocess.Popen(
            [*wrapper, *command],
            cwd=self.dir,
            env=environment,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
        self.server_pid = server.pid
        return server


@contextmanager
def running(
    server: str,
    *flags: str,
    warm: int = WARM,
    host: str = "127.0.0.1",
    wrapper: Sequence[str] = (),
) -> Iterator[Site]:
    command = [*wrapper, str(KIPPER), "demo", "--serve", "--server", server, "--address", host]
    # With a lease, each later probe would go to the first one's decoy.
    command += [f"--settings=decoys = {{ warm = {warm}, lease = '0s' }}", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as demo:
        try:
            line = demo.stdout.readline() if demo.stdout else b""
            if not line:
                raise RuntimeError(f"the {server} demo did not start; its error is above")
            yield Site(server, json.loads(line), host, warm)
        finally:
            demo.terminate()
