"""HTTP clients that send exactly the bytes they are given, to a test's own server."""

import contextlib
import http.client
import io
import socket
import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime

import h2.config
import h2.connection
import h2.events

from harness.host import SLOWDOWN

TIMEOUT = 20 * SLOWDOWN
TLS12, TLS13 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


def tls_context(version=TLS13, protocol="http/1.1", ciphers=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = context.maximum_version = version
    context.set_alpn_protocols([protocol])
    if ciphers:
        context.set_ciphers(ciphers)
    return context


def request_bytes(text, body=b"", headers=()):
    """Takes a request as a manifest writes it: a line without its version, then headers."""
    line, *lines = text.strip("\n").split("\n")
    lines += headers
    names = {header.split(":")[0].lower() for header in lines}
    if "host" not in names:
        lines.append("Host: localhost")
    body = body.encode() if isinstance(body, str) else body
    if body and not names & {"transfer-encoding", "content-length"}:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([f"{line} HTTP/1.1", *lines, "", ""]).encode() + body


@dataclass
class Answer:
    """Status 0 means that the connection closed without one."""

    status: int = 0
    headers: list = field(default_factory=list)
    body: bytes = b""

    def matches(self, expected):
        text = str(self.headers).encode() + self.body
        if "lacks" in expected and expected["lacks"].encode() in text:
            return False
        return self.status == expected["status"] and expected.get("holds", "").encode() in text


class SharedReader:
    """Lets one buffer serve several responses, as pipelining needs."""

    def __init__(self, file):
        self.file = file

    def makefile(self, *_):
        return self

    def close(self):
        pass

    def __getattr__(self, name):
        return getattr(self.file, name)


class Recorder(io.RawIOBase):
    """Keeps every byte that is read from a socket."""

    def __init__(self, source):
        self.source, self.received = source, bytearray()

    def readable(self):
        return True

    def readinto(self, buffer):
        size = self.source.recv_into(buffer)
        self.received += buffer[:size]
        return size


class Connection:
    def __init__(self, host, port, context=None, source=None, session=None, preface=b""):
        self.socket = socket.create_connection((host, port), TIMEOUT, source and (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address, self.port = self.socket.getsockname()[:2]
        self.opened = datetime.now(UTC)
        self.socket.sendall(preface)
        if context:
            self.socket = context.wrap_socket(
                self.socket, server_hostname="localhost", session=session
            )
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def read(self, method="GET"):
        response = http.client.HTTPResponse(SharedReader(self.file), method=method)
        try:
            response.begin()
        except (ConnectionError, ssl.SSLError):
            return Answer()
        return Answer(response.status, response.getheaders(), response.read())

    def request(self, text, body=b"", headers=()):
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            self.send(request_bytes(text, body, list(headers)))
        return self.read(text.split()[0])

    def probe(self, probe, headers=()):
        return self.request(probe["request"], probe.get("body", ""), headers)

    def raw_answer(self, probe):
        """The answer to a connection's first request, as it was sent."""
        self.file.close()
        self.file = io.BufferedReader(recorder := Recorder(self.socket))
        self.probe(probe)
        return bytes(recorder.received)


class Http2Connection(Connection):
    """Streams that are opened together leave in one write."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        config = h2.config.H2Configuration(validate_outbound_headers=False)
        self.state = h2.connection.H2Connection(config)
        self.state.initiate_connection()
        self.answers, self.ended = {}, set()

    def open(self, text, headers=(), end=True):
        line, *lines = text.strip("\n").split("\n")
        method, path = line.split(" ", 1)
        given = [header.split(":", 1) for header in [*lines, *headers]]
        host = next((value for name, value in given if name.lower() == "host"), "localhost")
        fields = [(":method", method), (":scheme", "https"), (":authority", host), (":path", path)]
        fields += [(name, value) for name, value in given if name.lower() != "host"]
        stream = self.state.get_next_available_stream_id()
        self.state.send_headers(stream, [(n.lower(), v.strip()) for n, v in fields], end)
        self.answers[stream] = Answer()
        return stream

    def flush(self):
        self.send(self.state.data_to_send())

    def write(self, stream, data, end=True):
        data = memoryview(data)
        while data:
            room = min(self.state.local_flow_control_window(stream), 16384)
            if room:
                self.state.send_data(stream, bytes(data[:room]))
                data = data[room:]
            else:
                assert self.receive(), "the connection closed during the upload"
        if end:
            self.state.end_stream(stream)
        self.flush()

    def receive(self, acknowledge=True):
        try:
            self.flush()
            data = self.socket.recv(1 << 16)
        except (ConnectionError, ssl.SSLError):
            return False
        for event in self.state.receive_data(data):
            if isinstance(event, h2.events.ResponseReceived):
                headers = [(name.decode(), value.decode()) for name, value in event.headers]
                self.answers[event.stream_id].status = int(headers[0][1])
                self.answers[event.stream_id].headers = headers[1:]
            elif isinstance(event, h2.events.DataReceived):
                self.answers[event.stream_id].body += event.data
                if acknowledge:
                    self.state.acknowledge_received_data(len(event.data), event.stream_id)
            elif isinstance(event, h2.events.StreamEnded | h2.events.StreamReset):
                self.ended.add(event.stream_id)
        return bool(data)

    def wait(self, stream):
        while stream not in self.ended and self.receive():
            pass
        return self.answers[stream]

    def request(self, text, body=b"", headers=()):
        body = body.encode() if isinstance(body, str) else body
        length = [f"content-length: {len(body)}"] if body else []
        stream = self.open(text, [*headers, *length], end=not body)
        if body:
            self.write(stream, body)
        return self.wait(stream)
