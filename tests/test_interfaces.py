"""The commands, fields and demo content that outside checks rely on."""

import json
import os
import subprocess

import pytest

from harness import host
from harness.leaks import load_key
from harness.site import HEADLINE, KIPPER, SERVERS, Site, kipper

CONTENT = {
    "nginx": {"/cached/page": b"Example shop", "/dav/a.txt": b"Minutes"},
    "apache": {"/icons/a.txt": b"REAL-SECRET", "/cgi-bin/status.cgi": b"production"},
    "lighttpd": {"/img/a.txt": b"REAL-SECRET"},
}


@pytest.mark.parametrize("server", SERVERS)
def test_demo_serves_and_leaves_nothing(server, tmp_path, leaves_nothing):
    with Site(server, "--keep-images", tmp_path, timeout_ms=None) as site:
        assert set(site.summary) >= {
            *("http_port", "https_port", "config", "tls_key", "server_pid", "controller_pid")
        }
        assert load_key(site.summary["tls_key"]).key_size == 2048
        assert site.incidents() == []
        for path, text in {"/index.html": b"Example shop", **CONTENT[server]}.items():
            assert text in site.get(path).body
        assert site.backend_log().count("/cached/page") == (server == "nginx")

        # With the demo's own timeout, a busy machine may refuse an attempt.
        def handed_off():
            with site.connect() as connection:
                return connection.probe(site.exploit).matches(site.exploit["unfixed"])

        host.wait_for(handed_off, "a hand-off")
        [incident] = host.wait_for(lambda: site.incidents("--outcome=decoy"), "the incident")
        assert (incident["patch"], incident["source_ip"]) == (HEADLINE[server], "127.0.0.1")
        assert (tmp_path / incident["id"] / "pages-1.img").stat().st_size > 0
        assert incident["id"] in site.command("incidents", "show", incident["id"]).stdout

        site.kill_controller()
        assert site.get("/index.html").status == 200
        assert site.incidents("--outcome=decoy")[0]["id"] == incident["id"]
    assert site.demo.returncode == 0
    assert not host.running(site.server_pid)


def test_patches_are_listed_with_their_servers():
    listed = {
        each["id"]: each["server"]
        for each in json.loads(kipper("patches", "list", "--json").stdout)
    }
    assert listed.items() >= {
        ("CVE-2017-7529", "nginx"),
        ("CVE-2009-3898", "nginx"),
        ("CVE-2021-41773", "apache"),
        ("CVE-2021-42013", "apache"),
        ("CVE-2018-19052", "lighttpd"),
    }


@pytest.mark.parametrize("server", SERVERS)
def test_demo_tells_the_story(server, leaves_nothing):
    story = kipper("demo", "--server", server).stdout
    for part in ("ordinary request", "plain fix", "from a decoy", "restore", "Median hand-off"):
        assert part in story
    assert "REAL-SECRET" not in story


def test_doctor_proves_a_hand_off(leaves_nothing):
    assert "ok      dump, redaction and restore" in kipper("doctor").stdout


def test_doctor_names_the_cure():
    environment = {**os.environ, "PATH": "/nonexistent"}
    done = subprocess.run([KIPPER, "doctor"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "apt-get install lxc" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["demo", "--server", "caddy"], "choose from: nginx, apache, lighttpd"),
        (["demo", "--variant", "prefork"], 'nginx has no variant "prefork"'),
        (["demo", "--settings", "decoys.wram = 1"], 'did you mean "decoys.warm"'),
        (["--config", "/nonexistent", "incidents", "list"], "no such file"),
        (["incidents", "lsit"], "unknown command"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause, leaves_nothing):
    done = kipper(*arguments, check=False)
    assert done.returncode == 1
    assert cause in done.stderr
