"""A decoy ends when its connection shows that somebody else is on it."""

import os
import secrets
import signal
import socket
from pathlib import Path

import pytest

from harness import host
from harness.client import TLS12, TLS13, request_bytes
from harness.site import SERVERS, Site
from harness.story import export, story

SOMEBODY_ELSE = "somebody else may be on the connection: a request had a "
WAYS = {"plain": {}, "tls12": {"tls": TLS12}, "tls13": {"tls": TLS13}, "http2": {"http2": True}}


@pytest.fixture(scope="module", params=SERVERS)
def site(request):
    with Site(request.param, "--settings=decoys.warm = 2") as running:
        yield running


def ways(site):
    """Apache's HTTP/2 connections never move."""
    return {name: way for name, way in WAYS.items() if (site.server, name) != ("apache", "http2")}


def is_stored(site, mark):
    files = host.of_those_left(Path.read_bytes, site.dir.glob("state/incidents/*.db*"))
    return any(mark.encode() in content for content in files.values())


@pytest.mark.parametrize(
    ("header", "why"),
    [("Cookie", "browser's header, cookie"), ("X-Real-IP", "proxy's header, x-real-ip")],
)
def test_a_later_request_with_a_marked_header_ends_the_decoy_unseen(site, header, why):
    for name, way in ways(site).items():
        own, theirs = secrets.token_hex(8), secrets.token_hex(8)
        with site.connect(**way) as connection:
            site.enter_decoy(connection)
            decoy = site.decoy(connection)
            assert connection.request(f"GET /index.html?{own}").status == 200, name
            answer = connection.request(
                f"GET /index.html?{theirs}", headers=[f"{header}: {theirs}"]
            )
            assert answer.status == 0, name
            told = story(site, connection)
        assert told["end"] == SOMEBODY_ELSE + why
        assert not host.running(decoy["pid"])
        assert (is_stored(site, own), is_stored(site, theirs)) == (True, False)
        if name == "plain":
            own_bytes = request_bytes(f"GET /index.html?{own}")
            assert told["bytes_from_client"] == len(own_bytes)
            assert export(site, told)["client.bin"].endswith(own_bytes)


@pytest.mark.parametrize("tls", [None, TLS13], ids=["plain", "tls"])
def test_a_request_waits_for_its_last_header(site, tls):
    """The answer to the first request shows that the relay has read the start of the second."""
    theirs = secrets.token_hex(8)
    with site.connect(tls) as connection:
        site.enter_decoy(connection)
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        connection.send(request_bytes("GET /index.html"))
        connection.send(f"GET /{theirs} HTTP/1.1\r\nHost: localhost\r\n".encode())
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        assert connection.read().status == 200
        connection.send(b"Authorization: Basic YTpi\r\n\r\n")
        assert connection.read().status == 0
    assert story(site, connection)["end"].startswith(SOMEBODY_ELSE)
    assert not is_stored(site, theirs)


@pytest.mark.parametrize("writes", [1, 2])
def test_a_request_that_came_with_the_trigger_never_reaches_a_decoy(site, writes):
    """The server may have read it before the hand-off: as text, or as a TLS record of its own."""

    def pipeline(way, header):
        site.await_warm()
        with site.connect(**way) as connection:
            if "http2" in way:
                connection.request("GET /index.html")
                connection.open(site.exploit["request"])
                first = connection.state.data_to_send()
                stream = connection.open("GET /app/second", [header])
                second = connection.state.data_to_send()
            else:
                first = request_bytes(site.exploit["request"])
                second = request_bytes("GET /app/second", headers=[header])
            connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            for part in [first + second] if writes == 1 else [first, second]:
                connection.send(part)
            connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
            if "http2" in way:
                return connection, connection.wait(stream)
            return connection, connection.read().status and connection.read()

    for name, way in ways(site).items():
        _, answer = pipeline(way, "X-Own: a")
        assert b"basket" in answer.body, name
        connection, answer = pipeline(way, "Cookie: a=b")
        assert not answer or b"basket" not in answer.body, name
        site.await_idle()
        incident = site.incident(connection)
        if incident["outcome"] == "decoy":
            incident = story(site, connection)
            assert incident["end"].startswith(SOMEBODY_ELSE), name
        elif incident["outcome"] == "failed":
            assert SOMEBODY_ELSE in incident["reason"], name
        else:
            assert "browser" in incident["reason"], name


def test_where_browsers_are_moved_only_a_proxy_ends_the_decoy():
    settings = '--settings=admission.browsers = "decoy"\ndecoys.warm = 1'
    with Site("nginx", settings) as site, site.connect() as connection:
        site.enter_decoy(connection)
        assert b"basket" in connection.request("GET /app/", headers=["Cookie: a=b"]).body
        assert connection.request("GET /app/", headers=["Via: 1.1 cache"]).status == 0
        assert story(site, connection)["end"] == SOMEBODY_ELSE + "proxy's header, via"


def test_shellshock_in_a_referer_goes_on_and_nothing_passes_without_the_helper():
    with Site("apache", "--settings=decoys.warm = 1") as site, site.connect() as connection:
        probe = site.patches["CVE-2014-6271"]["probes"][1]
        site.enter_decoy(connection)
        assert connection.probe(probe).matches(probe["unfixed"])

        helper = host.wait_for(lambda: host.helper(site.controller_pid, "relay"), "the helper")
        os.kill(helper, signal.SIGKILL)
        host.wait_for(lambda: not host.running(helper), "the helper to end")
        assert connection.request("GET /index.html").status == 0
        assert "cannot be followed" in story(site, connection)["end"]
