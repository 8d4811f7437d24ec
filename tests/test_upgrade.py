"""What the last release has left on a host goes on working: its files, and its servers.

scripts/make-upgrade-fixture.sh made the files in tests/released.
"""

import filecmp
import json
import os
import shutil
import signal
import ssl
import subprocess
from types import SimpleNamespace

import pytest

from harness.intruder import Intruder
from harness.network import new_network
from harness.sinks import Rsyslog
from harness.site import SERVERS, TOP, Site
from harness.team import fetch, sent_of

RELEASED = TOP / "tests/released"
TOLD = json.loads((RELEASED / "told.json").read_text())
OLD_IDS = [each["id"] for each in TOLD["incidents"]]


def ask(site, *words):
    return json.loads(site.command(*words, "--json").stdout)


@pytest.fixture(scope="class")
def upgraded(tmp_path_factory):
    """The release's configuration names fixed ports, so it gets a network of its own."""
    with (
        new_network(),
        Rsyslog(tmp_path_factory.mktemp("syslog"), tls=False) as syslog,
        Site("apache", "--settings=decoys.warm = 1") as site,
    ):
        site.kill_controller(signal.SIGTERM)
        shutil.rmtree(site.dir / "state")
        # With new dates, or the remembered files would have expired.
        subprocess.run(["tar", "-C", site.dir, "-xmf", RELEASED / "state.tar.xz"], check=True)
        settings = (RELEASED / "controller.toml").read_text()
        site.config.write_text(settings.replace(TOLD["site"], str(site.dir)))
        unstarted = [ask(site, "incidents", "show", each) for each in OLD_IDS]
        site.start_controller()
        yield SimpleNamespace(site=site, syslog=syslog, unstarted=unstarted)


class TestTheReleasesFiles:
    def test_incidents_open_whole_before_and_after_the_first_start(self, upgraded):
        assert TOLD["incidents"][0]["held"]
        assert upgraded.unstarted == TOLD["incidents"]
        assert [ask(upgraded.site, "incidents", "show", each) for each in OLD_IDS] == TOLD[
            "incidents"
        ]

    def test_honeytokens_stay(self, upgraded):
        def values(tokens):
            # Each scratch site has credentials of its own, and so other tokens for those.
            return {each["value"] for each in tokens if TOLD["site"] not in each["place"]}

        assert values(TOLD["honeytokens"]) <= values(ask(upgraded.site, "honeytokens", "export"))

    def test_the_consoles_token_stays(self, upgraded):
        assert upgraded.site.command("console").stdout == TOLD["console"]
        address, token = TOLD["console"].strip().split("#token=")
        status, body = fetch(f"{address}api/incidents", token)
        assert status == 200
        assert all(each.encode() in body for each in OLD_IDS)

    def test_a_returning_visitor_finds_their_file_and_is_recorded_beside_the_others(self, upgraded):
        site = upgraded.site
        with Intruder(site, source="127.0.7.1") as intruder:
            assert intruder.run("cat /tmp/left") == "from before\n"
        new = site.incident(intruder.connection)
        assert new["outcome"] == "decoy"
        assert {each["id"] for each in site.incidents()} >= {*OLD_IDS, new["id"]}
        status = site.status()
        assert not status.get("problems")
        assert not status.get("alerts")

    def test_an_output_goes_on_where_it_stopped(self, upgraded):
        site, syslog = upgraded.site, upgraded.syslog
        with site.connect() as connection:
            site.enter_decoy(connection)
        sent_of(site.incident(connection), syslog.events)
        numbers = [
            each["event"]["sequence"] for each in syslog.events() if "sequence" in each["event"]
        ]
        first = TOLD["last_sent"] + 1
        assert numbers == list(range(first, first + len(numbers)))
        assert set(OLD_IDS[1:]) <= {each["kipper"].get("incident") for each in syslog.events()}


@pytest.fixture(scope="module")
def with_released_servers():
    """Today's build with the release's servers. A program finds its files from its own path."""
    script = TOP / "scripts/build-released-servers.sh"
    servers = subprocess.check_output([script], text=True).strip()
    prefix = TOP / "build/test-builds/released-servers"
    shutil.rmtree(prefix, ignore_errors=True)
    for name in ("bin", "lib"):
        shutil.copytree(TOP / "build" / name, prefix / name, symlinks=True, copy_function=os.link)
    shutil.rmtree(prefix / "lib/kipper/servers")
    (prefix / "lib/kipper/servers").symlink_to(servers)
    return prefix


@pytest.mark.parametrize("server", SERVERS)
def test_the_releases_server_hands_off(server, with_released_servers, monkeypatch):
    monkeypatch.setattr("harness.site.KIPPER", with_released_servers / "bin/kipper")
    with Site(server, "--settings=decoys.warm = 1") as site:
        program = "sbin/" + server.replace("apache", "apache2")
        released = with_released_servers / "lib/kipper/servers" / server / program
        assert filecmp.cmp(site.dir / program, released, shallow=False)
        assert filecmp.cmp(site.dir / "lib/libhp.so.1", TOP / "build/lib/libhp.so.1", shallow=False)
        for tls in (None, ssl.TLSVersion.TLSv1_3):
            with site.connect(tls=tls) as connection:
                site.enter_decoy(connection)
                incident = site.incident(connection)
                assert (incident["outcome"], incident["method"]) == ("decoy", "checkpoint")
        assert site.get("/index.html").status == 200
        assert all(each.get("warning") for each in site.status().get("problems") or [])
