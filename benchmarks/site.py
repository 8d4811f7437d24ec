"""A demo site to measure."""

import http.client
import json
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[1] / "build"
KIPPER = BUILD / "bin/kipper"
HEADLINE = {"nginx": "CVE-2017-7529", "apache": "CVE-2021-41773", "lighttpd": "CVE-2018-19052"}


def kipper(*arguments: str) -> Any:
    return json.loads(subprocess.check_output([KIPPER, *arguments, "--json"], timeout=60))


@dataclass
class Exploit:
    path: str
    headers: dict[str, str]
    unfixed_status: int

    @classmethod
    def of(cls, server: str) -> "Exploit":
        patch = next(each for each in kipper("patches", "list") if each["id"] == HEADLINE[server])
        probe = patch["probes"][0]
        line, *headers = probe["request"].split("\n")
        pairs = (header.split(": ", 1) for header in headers)
        return cls(line.split()[1], dict(pairs), probe["unfixed"]["status"])


@dataclass
class Site:
    server: str
    dir: Path
    config: str
    http_port: int
    https_port: int
    server_pid: int

    def url(self, path: str, tls: bool = False) -> str:
        if tls:
            return f"https://127.0.0.1:{self.https_port}{path}"
        return f"http://127.0.0.1:{self.http_port}{path}"

    def status(self) -> Any:
        return kipper("--config", self.config, "status")

    def count(self, outcome: str) -> int:
        return sum(each["count"] for each in self.status()["counts"] if each["outcome"] == outcome)

    def settle(self, warm: int) -> None:
        """Waits until the controller has nothing left to do."""
        for _ in range(600):
            pool = self.status()["pools"][0]
            if pool["warm"] >= warm and pool["in_use"] == 0:
                return
            time.sleep(0.05)
        raise TimeoutError("the pool did not fill in 30 s")

    def attack_ms(self, exploit: Exploit) -> float | None:
        """The round trip over TLS, after the handshake. None unless a decoy answered."""
        context = ssl.create_default_context(cafile=self.dir / "conf/cert.pem")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.https_port, timeout=30, context=context
        )
        with closing(connection):
            connection.connect()
            started = time.perf_counter()
            connection.request("GET", exploit.path, headers=exploit.headers)
            response = connection.getresponse()
            response.read()
            elapsed = (time.perf_counter() - started) * 1000
        return elapsed if response.status == exploit.unfixed_status else None


@contextmanager
def running(server: str, *flags: str) -> Iterator[Site]:
    command = [str(KIPPER), "demo", "--serve", "--server", server, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as demo:
        try:
            line = demo.stdout.readline() if demo.stdout else b""
            if not line:
                raise RuntimeError(f"the {server} demo did not start; its error is above")
            facts = json.loads(line)
            yield Site(
                server,
                Path(facts["site"]),
                facts["config"],
                facts["http_port"],
                facts["https_port"],
                facts["server_pid"],
            )
        finally:
            demo.terminate()
