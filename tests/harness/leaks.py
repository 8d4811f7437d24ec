"""Innocent users who carry markers, and a search for those and for private keys."""

import base64
import contextlib
import copy
import random
import socket
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from hpack.huffman import HuffmanEncoder
from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH

from harness import host
from harness.client import TLS12, TLS13, request_bytes

FRAGMENT = 12
KINDS = ("url", "cookie", "authorization", "body", "address")
huffman = HuffmanEncoder(REQUEST_CODES, REQUEST_CODES_LENGTH).encode


class Search:
    """Finds any 12 bytes in a row of any of its values."""

    def __init__(self, values):
        """`values` is pairs of a label and bytes."""
        self.labels, fragments = [], []
        for label, value in values:
            for start in range(max(1, len(value) - FRAGMENT + 1)):
                self.labels.append(label)
                fragments.append(value[start : start + FRAGMENT])
        self.automaton = BytesAhoCorasick(fragments)

    def within(self, *haystacks):
        return {
            self.labels[index]
            for haystack in haystacks
            for index, _, _ in self.automaton.find_matches_as_indexes(haystack, overlapping=True)
        }


def both_orders(label, number):
    data = number.to_bytes((number.bit_length() + 7) // 8, "big")
    return [(label, data), (label, data[::-1])]


def load_key(path, password=None):
    return serialization.load_pem_private_key(Path(path).read_bytes(), password)


def key_values(key):
    """Every number that gives the key away."""
    if isinstance(key, rsa.RSAPrivateKey):
        private = key.private_numbers()
        numbers = {name: getattr(private, name) for name in ("d", "p", "q", "dmp1", "dmq1", "iqmp")}
        for name in "pq":
            # OpenSSL caches R squared modulo each prime. It matches no byte of the key.
            radix = 1 << -(-numbers[name].bit_length() // 64) * 64
            numbers[f"montgomery {name}"] = radix * radix % numbers[name]
    elif isinstance(key, ec.EllipticCurvePrivateKey):
        numbers = {"scalar": key.private_numbers().private_value}
    else:
        numbers = {"seed": int.from_bytes(key.private_bytes_raw(), "big")}
    return [each for name, number in numbers.items() for each in both_orders(f"key {name}", number)]


def pem_values(path):
    """The second half of a key file's text, where the public part has ended."""
    lines = [line for line in Path(path).read_bytes().splitlines() if len(line) == 64]
    return [("key text", line) for line in lines[len(lines) // 2 : -1]]


class User:
    """A client whose every part is recognisable."""

    def __init__(self, site, chance, http2=False):
        self.site, self.http2 = site, http2
        self.marks = {
            kind: base64.b32encode(chance.randbytes(20)).decode()
            for kind in KINDS
            if kind != "address"
        }
        self.address = "127." + ".".join(str(chance.randrange(100, 255)) for _ in range(3))
        self.version = chance.choice([TLS12, TLS13])
        self.connect()

    def connect(self):
        self.connection = self.site.connect(self.version, http2=self.http2, source=self.address)
        return self

    def headers(self):
        return [f"Cookie: {self.marks['cookie']}", f"Authorization: {self.marks['authorization']}"]

    def browse(self):
        """The back end echoes the URL and the body, which marks the responses too."""
        page = self.connection.request(f"GET /index.html?{self.marks['url']}", b"", self.headers())
        body = self.marks["body"] * 3
        echo = self.connection.request(f"POST /app/{self.marks['url']}", body, self.headers())
        assert (page.status, echo.status) == (200, 200)
        assert body.encode() in echo.body
        return self

    def start_upload(self):
        """Leaves a request unfinished, so that the server must hold on to it."""
        line, headers = f"POST /app/{self.marks['url']}", [*self.headers(), "Content-Length: 999"]
        if self.http2:
            stream = self.connection.open(line, headers, end=False)
            self.connection.write(stream, self.marks["body"].encode(), end=False)
        else:
            head = "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""])
            self.connection.send((head + self.marks["body"]).encode())
        return self

    def values(self):
        port = self.connection.port.to_bytes(2, "big")
        values = [
            ("address", self.address.encode()),
            ("address", b"\x02\x00" + port + socket.inet_aton(self.address)),
            ("url", huffman(f"/app/{self.marks['url']}".encode())[4:]),
        ]
        for kind, mark in self.marks.items():
            values += [(kind, mark.encode()), (kind, huffman(mark.encode()))]
        return values


class Crowd:
    """Users who stay connected until the crowd is closed."""

    def __init__(self, site, seed=1):
        self.site, self.chance, self.users = site, random.Random(seed), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.leave()

    def add(self):
        http2 = self.site.server != "apache" and self.chance.random() < 0.5
        self.users.append(User(self.site, self.chance, http2))
        return self.users[-1]

    def again(self, user):
        """The same user, on a new connection."""
        self.users.append(copy.copy(user).connect())
        return self.users[-1]

    def pass_through(self, count):
        """They come and go, so that every worker has served someone."""
        for _ in range(count):
            self.add().browse().connection.close()

    def gather(self, count):
        for _ in range(count):
            self.add().browse().start_upload()

    def leave(self):
        for user in self.users:
            user.connection.close()

    def values(self):
        return [value for user in self.users for value in user.values()]


def images(folder):
    files = list(Path(folder).iterdir())
    assert {"pages-1.img", "inventory.img"} <= {file.name for file in files}
    return [file.read_bytes() for file in files]


def search_for(site, crowd):
    key = site.summary["tls_key"]
    secrets = [("environment", b"REAL-SECRET-")]
    return Search(crowd.values() + key_values(load_key(key)) + pem_values(key) + secrets)


def dump_of(site):
    dumps = []
    for pid in {site.server_pid, *site.workers()}:
        with contextlib.suppress(OSError):
            dumps.append(host.memory(pid))
    return dumps


def received_by_decoy(site, connection, folder):
    """The images as restored, and the memory of the running decoy."""
    site.enter_decoy(connection)
    decoy = site.decoy(connection)
    return [*images(folder / decoy["id"]), host.memory(decoy["pid"])]


def probe_full_of_addresses(site):
    """The main exploit, with a body of words that point into every page of a worker's heap."""
    pages = []
    for line in Path(f"/proc/{site.server_pid}/maps").read_text().splitlines():
        if line.endswith("[heap]"):
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            pages += range(start, end, 4096)
    # Blocks made since the start lie near the end, and the server reads 8 KiB at first.
    body = b"".join(page.to_bytes(8, "little") for page in pages[-900:])
    # lighttpd refuses a GET that has a body.
    request = site.exploit["request"]
    request = request.replace("GET", "POST", 1) if site.server == "lighttpd" else request
    request += "\nX-Padding: x"
    request += "x" * (-len(request_bytes(request, body)) % 8)
    return {**site.exploit, "request": request, "body": body}
