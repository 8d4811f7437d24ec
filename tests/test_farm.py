"""The HAProxy example, in front of one node of each server, in a network with no way out."""

import contextlib
import re
import subprocess
from pathlib import Path

import pytest

from harness.client import Connection, tls_context
from harness.debian import unpacked
from harness.host import wait_for
from harness.network import ip, new_network
from harness.site import TOP, Site

BALANCER = "198.18.0.10"
CLIENTS = [f"198.19.{number}.{number + 100}" for number in range(1, 41)]
# What docs/farm.md has each server told.
NODES = {
    "nginx": f"""
        listen 198.18.0.11:80 proxy_protocol;
        listen 198.18.0.11:443 ssl proxy_protocol;
        set_real_ip_from {BALANCER};
        real_ip_header proxy_protocol;""",
    "apache": """
        Listen 198.18.0.12:80
        Listen 198.18.0.12:443
        <VirtualHost 198.18.0.12:80>
            RemoteIPProxyProtocol On
        </VirtualHost>
        <VirtualHost 198.18.0.12:443>
            RemoteIPProxyProtocol On
            SSLEngine on
            SSLCertificateFile conf/cert.pem
            SSLCertificateKeyFile conf/key.pem
        </VirtualHost>""",
    "lighttpd": f"""
        extforward.forwarder = ("{BALANCER}" => "trust")
        $SERVER["socket"] == "198.18.0.13:80" {{ extforward.hap-PROXY = "enable" }}
        $SERVER["socket"] == "198.18.0.13:443" {{
            extforward.hap-PROXY = "enable"
            ssl.engine = "enable"
            ssl.pemfile = server.document-root + "/../conf/cert.pem"
            ssl.privkey = server.document-root + "/../conf/key.pem"
            ssl.openssl.ssl-conf-cmd = ("Options" => "-KTLS")
        }}""",
}
SETTINGS = f"decoys.warm = 2\nadmission = {{ balancers = ['{BALANCER}'], address_at_once = 1 }}"


def connect(client, tls=False):
    return Connection(BALANCER, 443 if tls else 80, tls_context() if tls else None, source=client)


def server_for(client, tls=False):
    with connect(client, tls) as connection:
        answer = connection.request("GET /index.html")
    assert answer.status == 200
    return re.match(r"\w+", dict(answer.headers)["Server"])[0].lower()


@contextlib.contextmanager
def haproxy(scratch):
    root, environment = unpacked("haproxy")
    # Only an installed package has its user.
    example = (TOP / "packaging/examples/haproxy.cfg").read_text()
    config = Path(scratch, "haproxy.cfg")
    config.write_text(
        example.replace("user haproxy", "user nobody").replace("group haproxy", "group nogroup")
    )

    def listening():
        assert process.poll() is None, "HAProxy has ended"
        with contextlib.suppress(ConnectionRefusedError), connect(CLIENTS[0]):
            return True

    with subprocess.Popen(
        [root / "usr/sbin/haproxy", "-db", "-f", config], env=environment
    ) as process:
        try:
            wait_for(listening, "HAProxy")
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    """Each node, with the clients that the balancer sends to it."""
    with new_network(), contextlib.ExitStack() as running:
        ip(*(f"address add {address}/32 dev lo" for address in CLIENTS))
        ip(*(f"address add 198.18.0.{number}/32 dev lo" for number in range(10, 14)))
        nodes = {
            server: running.enter_context(
                Site(server, f"--include={text}", f"--settings={SETTINGS}")
            )
            for server, text in NODES.items()
        }
        running.enter_context(haproxy(tmp_path_factory.mktemp("farm")))
        chosen = {client: server_for(client) for client in CLIENTS}
        yield {
            server: (node, [client for client in CLIENTS if chosen[client] == server])
            for server, node in nodes.items()
        }


def test_a_client_always_meets_the_same_node(farm):
    for server, (_, clients) in farm.items():
        assert len(clients) >= 3
        assert {server_for(client, tls) for client in clients for tls in (False, True)} == {server}


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("server", NODES)
def test_incidents_decoys_and_limits_go_by_the_real_client(farm, server, tls):
    node, (attacker, another, *_) = farm[server]
    node.await_idle()
    with (
        connect(attacker, tls) as first,
        connect(attacker, tls) as second,
        connect(another, tls) as third,
    ):
        node.enter_decoy(first)
        assert node.decoy(first)["source_ip"] == attacker

        node.await_warm()
        assert second.probe(node.exploit).matches(node.exploit["fixed"])
        assert node.incident(second)["reason"] == "the address holds its share of decoys"
        node.enter_decoy(third)
    incident = node.incident(first)
    assert (incident["outcome"], incident["balancer_ip"]) == ("decoy", BALANCER)


def test_a_returning_attacker_finds_their_files(farm):
    node, (*_, attacker, another) = farm["apache"]

    def run(client, command):
        node.await_idle()
        node.await_warm()
        with connect(client) as connection:
            script = f"echo Content-Type: text/plain; echo; {command}"
            return connection.request("POST /cgi-bin/.%2e/.%2e/.%2e/.%2e/bin/sh", script).body

    run(attacker, "echo left-behind >/tmp/note")
    assert run(attacker, "cat /tmp/note") == b"left-behind\n"
    assert run(another, "cat /tmp/note || echo missing") == b"missing\n"


def test_losing_one_controller_disturbs_nothing_else(farm):
    (lost, lost_clients), (other, other_clients) = farm["nginx"], farm["apache"]
    other.await_idle()
    with connect(other_clients[0]) as in_decoy, connect(lost_clients[0], tls=True) as visitor:
        other.enter_decoy(in_decoy)
        assert visitor.request("GET /index.html").status == 200
        lost.kill_controller()

        assert visitor.request("GET /index.html").status == 200
        assert in_decoy.probe(other.exploit).matches(other.exploit["unfixed"])
    with connect(lost_clients[1]) as attacker:
        assert attacker.probe(lost.exploit).matches(lost.exploit["fixed"])
    for server, (_, clients) in farm.items():
        assert {server_for(client) for client in clients} == {server}
    with connect(farm["lighttpd"][1][2]) as attacker:
        farm["lighttpd"][0].enter_decoy(attacker)
