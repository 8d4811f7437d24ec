"""Who stays in production, and how a decoy's time ends."""

import contextlib
import json
import socket

import pytest

from harness import host
from harness.client import TLS13, request_bytes
from harness.lending import TRUST
from harness.site import SERVERS, Site

LIST_BALANCER = '--settings=admission.balancers = ["127.0.0.1"]'


def declined(site, connection, headers=()):
    assert connection.probe(site.exploit, headers).matches(site.exploit["fixed"])
    [incident] = host.wait_for(
        lambda: site.incidents(f"--since={connection.opened.isoformat()}"), "the incident"
    )
    return incident["outcome"], incident["source_ip"], incident.get("proxy_ip")


@pytest.mark.parametrize("server", SERVERS)
def test_a_connection_whose_address_came_from_a_header_never_moves(server):
    forwarded = ["X-Forwarded-For: 198.18.0.7"]
    with Site(server, LIST_BALANCER, "--include", TRUST[server]) as site:
        with site.connect() as connection:
            assert declined(site, connection, forwarded) == ("observed", "198.18.0.7", "127.0.0.1")
        with site.connect() as connection:
            assert connection.request("GET /index.html", headers=forwarded).status == 200
            assert declined(site, connection) == ("observed", "127.0.0.1", None)
        with site.connect() as connection:
            site.enter_decoy(connection)


def through_balancer(site, balancer="127.0.0.1"):
    line = b"PROXY TCP4 198.18.0.7 127.0.0.1 4321 443\r\n"
    return site.connect(TLS13, source=balancer, preface=line)


@pytest.mark.parametrize(
    ("server", "directives"),
    [(server, "") for server in SERVERS]
    + [("nginx", "set_real_ip_from 127.0.0.0/8; real_ip_header proxy_protocol;")],
)
def test_only_a_listed_balancers_client_moves_and_under_its_own_address(server, directives):
    with Site(f"{server}+proxy-protocol", LIST_BALANCER, "--include", directives) as site:
        with through_balancer(site) as connection:
            site.enter_decoy(connection)
            [moved] = host.wait_for(site.incidents, "the incident")
        assert (moved["source_ip"], moved["source_port"]) == ("198.18.0.7", 4321)
        assert (moved["outcome"], moved["balancer_ip"]) == ("decoy", "127.0.0.1")
        with through_balancer(site, "127.0.0.2") as connection:
            is_trusted = server != "nginx" or directives
            named = ("198.18.0.7", "127.0.0.2") if is_trusted else ("127.0.0.2", None)
            assert declined(site, connection) == ("observed", *named)


def test_lists_and_limits():
    settings = """
        patches.disabled = ["CVE-2009-3898"]
        admission = { ignore = ["127.0.1.0/24"], shared_proxies = ["127.0.2.1"], address_at_once = 1 }
    """
    with Site("nginx", "--settings", settings) as site:
        disabled = site.patches["CVE-2009-3898"]["probes"][0]
        with site.connect(source="127.0.1.9") as scanner, site.connect() as other:
            assert scanner.probe(site.exploit).matches(site.exploit["fixed"])
            assert other.probe(disabled).matches(disabled["fixed"])
        site.await_count("ignored", 2)
        assert site.incidents() == []

        with site.connect(source="127.0.2.1") as proxy:
            assert declined(site, proxy)[0] == "observed"
        with site.connect() as first:
            site.enter_decoy(first)
            with site.connect() as second:
                assert declined(site, second)[0] == "refused"
            assert first.probe(disabled).matches(disabled["fixed"])


def test_observe_mode_records_and_starts_no_container():
    before = host.snapshot()
    with Site("nginx", "--settings", 'mode = "observe"') as site, site.connect() as connection:
        assert declined(site, connection)[0] == "observed"
        assert "cgroups" not in host.added_since(before)


def ending(site, connection):
    return host.wait_for(lambda: site.incident(connection).get("end"), "the decoy to end")


def test_slow_half_closed_and_never_reading_clients_end_at_their_deadlines():
    with Site("nginx", "--settings", 'decoys = { idle_timeout = "2s", lifetime = "5s" }') as site:
        silent, half_closed, deaf, slow = clients = [site.connect() for _ in range(4)]
        for client in clients:
            site.enter_decoy(client)
        assert deaf.request("PUT /dav/large", bytes(15_000_000)).status == 201
        deaf.send(request_bytes("GET /dav/large") * 3)
        half_closed.send(b"GET /index.html HTTP/1.1\r\n")
        half_closed.socket.shutdown(socket.SHUT_WR)
        slow.send(b"GET /index.html HTTP/1.1\r\nX: ")

        def trickle():
            # The connection closes before its end is stored.
            with contextlib.suppress(ConnectionError):
                slow.send(b"x")
            return site.incident(slow).get("end")

        assert host.wait_for(trickle, "the lifetime to end") == "the decoy's lifetime ended"
        assert ending(site, half_closed) == "the client closed the connection"
        assert ending(site, silent) == ending(site, deaf) == "the connection was idle for too long"
        site.await_idle()
        for client in clients:
            client.close()


def test_an_admin_can_end_a_decoy():
    with Site("nginx") as site, site.connect() as connection:
        site.enter_decoy(connection)
        [decoy] = json.loads(site.command("decoys", "list", "--json").stdout)
        site.command("decoys", "kill", decoy["decoy"])
        assert connection.read().status == 0
        assert ending(site, connection) == "an admin ended the decoy"
        host.wait_for(lambda: not host.running(decoy["pid"]), "its process to end")
        assert "no decoy" in site.command("decoys", "kill", decoy["id"], check=False).stderr
