"""Request bodies reach the decoy intact, wherever they are when the connection moves."""

import hashlib
import random

import pytest

from harness.client import TLS13, request_bytes
from harness.host import wait_for
from harness.site import Site

SIZES = [0, 1, 900, 70_000, 10_000_000]
RANGE = "Range: bytes=-17208,-9223372036854758792"
# Each hits a honey-patch, and has the decoy keep or digest the body.
UPLOADS = {
    "nginx": f"PUT /dav/upload\n{RANGE}",
    "apache": "POST /cgi-bin/.%2e/.%2e/.%2e/.%2e{site}/cgi-bin/status.cgi",
    "lighttpd": "POST /img../digest.cgi",
}


@pytest.fixture(scope="module", params=["nginx", "apache", "apache+prefork", "lighttpd"])
def site(request):
    # Each upload must be the first that its decoy has seen.
    with Site(request.param, '--settings=decoys.remember = "0s"') as running:
        yield running


def upload(site):
    site.await_warm()
    return UPLOADS[site.server].format(site=site.dir)


def assert_arrived(site, connection, answer, body):
    assert site.incident(connection)["outcome"] == "decoy"
    if site.server == "nginx":
        assert answer.status == 201
        assert connection.request("GET /dav/upload").body == body
        assert not (site.dir / "www/dav/upload").exists()
    else:
        assert answer.body.split()[:2] == [b"received:", hashlib.sha256(body).hexdigest().encode()]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("tls", [None, TLS13], ids=["plain", "tls"])
def test_body_of_known_length(site, size, tls):
    body = random.Random(size).randbytes(size)
    with site.connect(tls) as connection:
        answer = connection.request(upload(site), body, [f"Content-Length: {size}"])
        assert_arrived(site, connection, answer, body)


@pytest.mark.parametrize("size", [900, 10_000_000])
def test_chunked_body(site, size):
    body = random.Random(size).randbytes(size)
    parts = [body[start : start + 40_001] for start in range(0, size, 40_001)]
    chunked = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in [*parts, b""])
    with site.connect(TLS13) as connection:
        answer = connection.request(upload(site), chunked, ["Transfer-Encoding: chunked"])
        assert_arrived(site, connection, answer, body)


def test_body_that_is_still_arriving(site):
    body = random.Random(1).randbytes(200_000)
    request = request_bytes(upload(site), body)
    with site.connect(TLS13) as connection:
        connection.send(request[:3000])
        site.decoy(connection)
        connection.send(request[3000:])
        assert_arrived(site, connection, connection.read(), body)


@pytest.mark.parametrize("server", ["nginx", "lighttpd"])
def test_http2_bodies(server):
    body = random.Random(2).randbytes(10_000_000)
    with Site(server) as site, site.connect(http2=True) as connection:
        assert_arrived(site, connection, connection.request(upload(site), body), body)


def test_a_siblings_body_that_nginx_has_spooled_to_a_file():
    body = random.Random(3).randbytes(3_000_000)
    with Site("nginx") as site, site.connect(http2=True) as connection:
        stream = connection.open("PUT /dav/upload", end=False)
        connection.write(stream, body[:2_000_000], end=False)
        spool = site.dir / "tmp/body"
        wait_for(lambda: sum(file.stat().st_size for file in spool.iterdir()) > 1e6, "the spooling")
        site.enter_decoy(connection)
        connection.write(stream, body[2_000_000:])
        assert_arrived(site, connection, connection.wait(stream), body)
        assert not list(spool.iterdir())
