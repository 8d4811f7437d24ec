"""Timed requests, and the exploits among them."""

import http.client
import socket
import ssl
import time
from dataclasses import dataclass, replace
from typing import Any

TIMEOUT = 60


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    tls: bool = False

    def url(self, path: str) -> str:
        return f"{'https' if self.tls else 'http'}://{self.host}:{self.port}{path}"

    def connect(self, source: str | None = None) -> socket.socket:
        bound = (source, 0) if source else None
        connection = socket.create_connection((self.host, self.port), TIMEOUT, bound)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self.tls:
            return connection
        # Each demo site signs its own certificate.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context.wrap_socket(connection)


@dataclass(frozen=True)
class Request:
    path: str
    headers: tuple[str, ...] = ()
    body: bytes = b""
    method: str = "GET"
    host: str = "localhost"

    def encode(self) -> bytes:
        length = [f"Content-Length: {len(self.body)}"] if self.body else []
        lines = [f"{self.method} {self.path} HTTP/1.1", f"Host: {self.host}", *self.headers]
        return "\r\n".join([*lines, *length, "", ""]).encode() + self.body

    def padded(self, pieces: list[str]) -> "Request":
        """Carries the pieces as headers, which a server has read before any honey-patch runs."""
        padding = (f"X-Pad-{index}: {piece}" for index, piece in enumerate(pieces))
        return replace(self, headers=(*self.headers, *padding))


PAGE = Request("/index.html")


@dataclass
class Answer:
    status: int
    body: bytes
    ms: float


def read_answer(connection: socket.socket, sent: float) -> Answer:
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return Answer(response.status, response.read(), (time.perf_counter() - sent) * 1000)


def exchange(connection: socket.socket, request: Request) -> Answer:
    """Times from the request's first byte to the answer's last."""
    data = request.encode()
    sent = time.perf_counter()
    connection.sendall(data)
    return read_answer(connection, sent)


def ordinary_ms(connection: socket.socket, request: Request = PAGE) -> float:
    answer = exchange(connection, request)
    if answer.status != 200:
        raise RuntimeError(f"an ordinary request got status {answer.status}")
    return answer.ms


@dataclass(frozen=True)
class Exploit:
    request: Request
    unfixed_status: int
    unfixed_holds: bytes

    @classmethod
    def from_probe(cls, probe: Any) -> "Exploit":
        line, *headers = probe["request"].split("\n")
        unfixed = probe["unfixed"]
        method, path = line.split()
        request = Request(path, tuple(headers), probe.get("body", "").encode(), method)
        return cls(request, unfixed["status"], unfixed.get("holds", "").encode())

    def but(self, **changes: Any) -> "Exploit":
        return replace(self, request=replace(self.request, **changes))

    def worked(self, answer: Answer) -> bool:
        """Production is fixed, so only a decoy gives the unfixed answer."""
        return answer.status == self.unfixed_status and self.unfixed_holds in answer.body

    def round_trip_ms(self, endpoint: Endpoint, source: str | None = None) -> float | None:
        """On a new connection, after any handshake. None unless the exploit seemed to work."""
        with endpoint.connect(source) as connection:
            answer = exchange(connection, self.request)
        return answer.ms if self.worked(answer) else None
