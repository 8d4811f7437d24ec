"""What is gathered from a decoy: on each server, under each cipher, and from an unruly visitor."""

import hashlib
import socket
import subprocess

import pytest

from harness.client import TLS12, TLS13, request_bytes, tls_context
from harness.host import wait_for
from harness.intruder import SHELL, Intruder
from harness.site import SERVERS, Site
from harness.story import events, export, story


@pytest.fixture(scope="module")
def apache():
    with Site(
        "apache", '--settings=decoys = { warm = 2, remember = "0s" }\nevidence.incident_mb = 1'
    ) as site:
        yield site


@pytest.mark.parametrize("server", SERVERS)
def test_the_conversation_is_in_plain_text(server):
    suites = ["AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305"]
    contexts = [tls_context(TLS12, ciphers=f"ECDHE-RSA-{suite}") for suite in suites]
    with Site(server, "--settings=decoys.warm = 2") as site:
        for tls in [None, TLS13, *contexts]:
            site.await_warm()
            with site.connect(tls) as connection:
                # Records from before the hand-off move the numbers on.
                for _ in range(3):
                    connection.request("GET /index.html")
                first = connection.probe(site.exploit, ["X-Mark: first"])
                second = connection.request("GET /index.html", headers=["X-Mark: second"])
            told = story(site, connection)
            files = export(site, told)
            assert files["client.bin"].startswith(told["request"].encode())
            assert b"X-Mark: second\r\n" in files["client.bin"]
            # lighttpd may have let go of the first request's bytes by the time of the hand-off.
            whole = b"X-Mark: first\r\n" in files["client.bin"]
            assert whole == ("missing" not in told)
            assert whole or server == "lighttpd"
            assert files["decoy.bin"].startswith(b"HTTP/1.1 %d" % first.status)
            assert second.body
            assert files["decoy.bin"].endswith(second.body)
            kinds = [each["kind"] for each in events(told, "request", "response")]
            assert kinds[:2] == ["request", "response"]
            assert kinds.count("request") == 2


@pytest.mark.parametrize("server", ["nginx", "lighttpd"])
def test_http2_is_decoded(server):
    with Site(server, "--settings=decoys.warm = 1") as site:
        with site.connect(http2=True) as connection:
            first = connection.probe(site.exploit)
            connection.request("GET /index.html", headers=["x-mark: second"])
        told = story(site, connection)
        assert "x-mark: second" in events(told, "request")[-1]["detail"]
        assert events(told, "response")[0]["text"] == f"HTTP/2.0 {first.status}"
        assert "Example shop" in str(events(told, "response"))
        assert "client.bin" in export(site, told).keys() - export(site, told, "--anonymize=zero")


@pytest.mark.parametrize("server", SERVERS)
def test_a_request_behind_the_trigger_is_recorded(server):
    second = request_bytes("GET /index.html\nX-Mark: second")
    with Site(server, "--settings=decoys.warm = 2") as site:
        first = request_bytes(site.exploit["request"])
        for tls, writes in [
            (None, [first + second]),
            (TLS13, [first + second]),
            (TLS13, [first, second]),
        ]:
            site.await_warm()
            with site.connect(tls) as connection:
                # Two records then leave in one packet.
                connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
                for data in writes:
                    connection.send(data)
                connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
                assert connection.read().matches(site.exploit["unfixed"])
                assert connection.read().status == 200
            told = story(site, connection)
            sent = export(site, told)["client.bin"]
            assert sent.endswith(second)
            assert events(told, "request")[1]["text"] == "GET /index.html HTTP/1.1"
            # lighttpd may have let go of the first request's bytes by the time of the hand-off.
            assert (sent == first + second) == ("missing" not in told)
            assert sent == first + second or server == "lighttpd"


def test_http2_requests_that_came_with_the_trigger_are_recorded_or_noted():
    with Site("nginx", "--settings=decoys.warm = 1") as site:
        with site.connect(http2=True) as connection:
            streams = [
                connection.open(each) for each in (site.exploit["request"], "GET /index.html")
            ]
            assert [connection.wait(each).status for each in streams] == [206, 200]
        assert "came along with the trigger" in str(story(site, connection)["missing"])


def test_a_dropper_that_deletes_itself_is_kept(apache):
    script = b"#!/bin/sh\nrm $0\n"
    with Intruder(apache, tls=tls_context(TLS12, ciphers="ECDHE-RSA-AES256-SHA384")) as intruder:
        intruder.run(
            f"cd /tmp; printf '{script.decode()}' >x; chmod +x x; ./x; nc -z 198.18.9.9 23"
        )
    told = story(apache, intruder.connection)
    assert "chmod +x x" in events(told, "request")[0]["detail"]
    assert export(apache, told)["files/" + hashlib.sha256(script).hexdigest()] == script
    assert [each["text"] for each in events(told, "connect")] == ["tcp 198.18.9.9:23"]
    ran = {each["process"]["args"][0]: each["process"] for each in events(told, "exec")}
    assert ran["rm"]["parent_name"] == "x"


def test_links_pipes_and_sparse_files_are_named_and_not_read(apache):
    with Intruder(apache) as intruder:
        intruder.run(
            f"cd /tmp; ln -s {apache.dir}/planted.txt link; ln -s / top; mkfifo pipe;"
            "truncate -s 1T sparse; echo moved >first; mv first \"$(printf 'second\\377')\""
        )
    told = story(apache, intruder.connection)
    files = {each["text"]: each["file"] for each in events(told, "write")}
    assert {path: (each["type"], "sha256" in each) for path, each in files.items()} == {
        "/tmp/link": ("symlink", False),
        "/tmp/top": ("symlink", False),
        "/tmp/pipe": ("special", False),
        "/tmp/sparse": ("file", False),
        "/tmp/first": ("file", True),
        r"/tmp/second\xff": ("file", True),
    }
    assert files["/tmp/sparse"]["size"] == 1 << 40
    assert b"REAL-SECRET" in (apache.dir / "planted.txt").read_bytes()
    assert b"REAL-SECRET" not in b"".join(export(apache, told).values())


def test_what_is_over_the_quota_is_counted(apache):
    with Intruder(apache, tls=TLS13) as intruder:
        intruder.run("for n in $(seq 1000); do echo >/tmp/$n; done")
        intruder.run("head -c 2000000 /dev/zero | tee /tmp/large")
        intruder.run("uname -a")
    told = story(apache, intruder.connection)
    assert told["lost_events"] > 0
    assert told["lost_bytes"] > 1_000_000
    assert events(told, "exec")[-1]["text"] == "uname -a"
    assert sum(map(len, export(apache, told).values())) < 1 << 20
    assert "LOST" in apache.command("incidents", "show", told["id"]).stdout
    assert apache.status()["store"]["lost_events"] >= told["lost_events"]


def test_each_timeline_has_its_own_decoy_alone(apache):
    with Intruder(apache) as first, Intruder(apache) as second:
        for intruder, name in [(first, "a"), (second, "b"), (first, "c")]:
            intruder.run(f"touch /tmp/{name}")
    for intruder, names in [(first, "ac"), (second, "b")]:
        told = story(apache, intruder.connection)
        paths = [f"/tmp/{name}" for name in names]
        assert [each["text"] for each in events(told, "write")] == paths
        assert [each["process"]["args"][1:] for each in events(told, "exec")][1::2] == [
            [path] for path in paths
        ]


def test_key_updates_are_followed(apache):
    def read_until(mark):
        assert any(mark in line for line in client.stdout), "s_client has ended"

    def send(data, then):
        client.stdin.write(data)
        read_until(then)

    apache.await_warm()
    address = f"127.0.0.1:{apache.summary['https_port']}"
    command = ["timeout", "60", "openssl", "s_client", "-tls1_3", "-connect", address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, bufsize=0, **pipes) as client:
        # The line K changes the keys of both sides: once before the hand-off, and once after.
        for name in (b"before", b"after"):
            send(b"K\n", then=b"KEYUPDATE")
            script = b"echo Content-Type: text/plain; echo; echo said %s" % name
            send(request_bytes(SHELL, script), then=b"said " + name)
    ended = wait_for(lambda: (last := apache.incidents("--last=1")[0]).get("end") and last, "it")
    files = export(apache, ended)
    assert b"said after" in files["client.bin"]
    assert b"said before" in files["decoy.bin"]
    assert b"said after" in files["decoy.bin"]


def test_without_ebpf_the_rest_is_gathered(apache, tmp_path):
    hidden = f'mount -t tmpfs none /sys/kernel/btf && exec {apache.program} "$@"'
    apache.program = tmp_path / "kipper-without-btf"
    apache.program.write_text(f"#!/bin/sh\nexec unshare --mount sh -c '{hidden}' sh \"$@\"\n")
    apache.program.chmod(0o755)
    apache.reconfigure(str)
    with Intruder(apache) as intruder:
        intruder.run("cat /etc/passwd >/tmp/copy")
    told = story(apache, intruder.connection)
    assert told["missing"] == apache.status()["missing"]
    assert "no BTF" in apache.command("status").stdout
    seen = [(each["kind"], each["text"]) for each in events(told, "exec", "read", "write")]
    assert seen[-2:] == [("read", "/etc/passwd"), ("write", "/tmp/copy")]
    assert told["severity"] == "interaction"
    assert not events(told, "exec")
