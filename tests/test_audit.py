"""`kipper audit`, honey credentials, and the address layout."""

import base64
import csv
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import host
from harness.client import TLS13
from harness.leaks import received_by_decoy
from harness.site import SERVERS, Site

AT_RANDOM = 25


@pytest.fixture(params=SERVERS)
def site(request, tmp_path):
    with Site(request.param, "--settings=decoys.warm = 1", "--keep-images", tmp_path) as running:
        yield running


def real_credential(site):
    return re.search(r"REAL-SECRET-\w+", (site.dir / "conf/server.conf").read_text())[0]


def test_a_clean_audit_shows_what_it_found_and_touches_nothing(site):
    before, files = host.snapshot(), site.real_files()
    logs = site.backend_log(), (site.dir / "run/server.pid").read_text()
    output = site.command("audit", "--json").stdout
    [report] = json.loads(output)

    assert (report["leak"], report["uncovered_modules"]) == (False, [])
    assert report["handoffs"] > 0
    assert not any(finding["survived"] for finding in report["findings"])
    raw = {finding["place"] for finding in report["findings"] if finding["in_raw_dump"]}
    assert {site.summary["tls_key"], "another user's URL"} <= raw
    assert any(place.startswith(f"{site.dir}/conf/server.conf:") for place in raw)
    root = {"nginx": "root", "apache": "DocumentRoot", "lighttpd": "server.document-root"}
    assert root[site.server] in {each["directive"] for each in report["disclosed"]}
    assert "REAL-SECRET" not in output

    assert (site.backend_log(), (site.dir / "run/server.pid").read_text()) == logs
    assert site.real_files() == files
    assert site.incidents() == []
    host.await_clean_up(before)
    assert not list(Path("/var/tmp").glob("audit-*"))


def test_values_are_listed_once_with_the_likeliest_secret_first_and_whole_only_if_asked():
    lines = "".join(f"location /shop-{n}/ {{ auth_basic Members_only-4u; }}" for n in range(300))
    with Site("nginx", "--settings=mode = 'observe'", "--include", lines) as site:
        said = site.command("audit").stdout
        assert len(said.splitlines()) < 80
        assert re.search(r"secrets first.\n +Mem\.\.\. \(15 bytes\) +auth_basic ", said)
        assert "Members_only" not in said + site.command("audit", "--json").stdout
        assert site.command("audit", "--show-values").stdout.count("Members_only-4u") == 1


def sabotaged(site, fault, *command):
    site.fault_file.write_text(f"sabotage:{fault}")
    line = [site.program, "--config", site.config, *command]
    return subprocess.run(line, env=site.environment, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("server", SERVERS)
def test_the_audit_fails_if_credentials_are_not_removed(server):
    with Site(server, "--settings=mode = 'observe'", faults=True) as site:
        done = sabotaged(site, "credentials", "audit")
        assert done.returncode == 1
        assert re.search(r"credential .*server.conf:\S+ +yes +LEAK: image pages-1.img", done.stdout)


@pytest.mark.parametrize("fault", ["snapshot", "visitor"])
def test_the_audit_fails_if_the_snapshot_has_what_a_visitor_does_not_get(fault):
    rule = "location /office/ { allow 127.0.0.1; deny all; }"
    with Site("nginx", "--settings=mode = 'observe'", "--include", rule, faults=True) as site:
        (site.dir / "www/office").mkdir()
        (site.dir / "www/office/rota.txt").write_text("private")
        assert sabotaged(site, fault, "decoy", "build").returncode == 0
        done = site.command("audit", check=False)
        assert done.returncode == 1
        assert re.search(r"file .*/office/rota.txt: a visitor gets status 403 .* LEAK", done.stdout)
        site.command("decoy", "build")
        assert "No leak was found" in site.command("audit").stdout


def test_the_audit_fails_on_a_page_that_has_lost_some_words_since():
    with Site("nginx", "--settings=mode = 'observe'") as site:
        page = site.dir / "www/index.html"
        page.write_text(page.read_text().replace("Orders placed", "Orders"))
        assert "words that a visitor finds nowhere" in site.command("audit", check=False).stdout


def test_an_audit_that_has_proved_nothing_fails():
    with Site("nginx", "--settings=mode = 'observe'", faults=True) as site:
        done = sabotaged(site, "markers", "audit")
        assert done.returncode == 1
        assert "proves nothing: none of 16 raw dumps held" in done.stderr

        index = site.dir / "state/snapshots/nginx/index.json"
        index.write_text(json.dumps({"format": 1}))
        assert "gives it none to check" in site.command("audit", check=False).stderr


def test_a_stopped_server_without_a_snapshot_is_audited_on_its_copy():
    with Site("nginx", "--settings=mode = 'observe'") as site:
        shutil.rmtree(site.dir / "state/snapshots")
        os.kill(site.server_pid, signal.SIGTERM)
        host.wait_for(lambda: not host.running(site.server_pid), "the server to stop")
        assert "No leak was found" in site.command("audit").stdout
        assert not (site.dir / "state/snapshots").exists()


def test_a_real_key_in_the_overlay_fails_the_audit(site):
    shutil.copy(site.summary["tls_key"], site.dir / "honey/backup.pem")
    text = Path(site.summary["tls_key"]).read_text().splitlines()[2:-1]
    (site.dir / "honey/backup.der").write_bytes(base64.b64decode("".join(text)))
    done = site.command("audit", check=False)
    assert done.returncode == 1
    assert re.search(r"conf/key.pem +yes +LEAK: file /backup.der, file /backup.pem", done.stdout)


def test_credentials_become_stable_honeytokens(site, tmp_path):
    real = real_credential(site)
    with site.connect(TLS13) as connection:
        received = b"".join(received_by_decoy(site, connection, tmp_path))
        decoy = site.decoy(connection)
        site.incident(connection)
        planted = Path(f"/proc/{decoy['pid']}/root{site.dir}/.env").read_text()

    tokens = json.loads(site.command("honeytokens", "export", "--json").stdout)
    [token] = [each for each in tokens if "server.conf" in each["place"]]
    assert re.fullmatch(r"[A-Z\d]{4}-[A-Z\d]{6}-[A-Z\d]{26}", token["value"])
    assert len(token["value"]) == len(real)
    assert token["value"].encode() in received
    assert real.encode() not in received
    assert (token["held_in"], token["incidents"]) == (1, [])
    assert sum(each["value"] in planted for each in tokens) == 4

    site.reconfigure(str)
    rows = csv.DictReader(site.command("honeytokens", "export").stdout.splitlines())
    assert {row["value"] for row in rows} == {each["value"] for each in tokens}


@pytest.mark.parametrize("server", ["apache", "lighttpd"])
def test_a_credential_that_a_request_has_copied_is_replaced_too(server, tmp_path):
    with Site(server, "--keep-images", tmp_path) as site, site.connect() as connection:
        assert b"production" in connection.request("GET /cgi-bin/status.cgi").body
        received = b"".join(received_by_decoy(site, connection, tmp_path))
        assert real_credential(site).encode() not in received
        assert any(real_credential(site).encode() in host.memory(pid) for pid in site.workers())


def stack_canary(pid):
    """glibc takes it from the kernel's random bytes, with the low byte cleared."""
    words = memoryview(Path(f"/proc/{pid}/auxv").read_bytes()).cast("Q")
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        memory.seek(dict(zip(words[::2], words[1::2], strict=True))[AT_RANDOM] + 1)
        return memory.read(7)


def test_the_stack_canary_is_not_productions(site, tmp_path):
    canary = stack_canary(site.server_pid)
    assert host.memory(site.workers()[-1]).count(canary) > 1
    with site.connect(TLS13) as connection:
        assert canary not in b"".join(received_by_decoy(site, connection, tmp_path))


def test_production_gets_a_new_layout_after_a_hand_off_but_not_after_each():
    def layout():
        return Path(f"/proc/{site.server_pid}/auxv").read_bytes()

    with Site("lighttpd") as site:
        command = f"kill -USR1 {site.server_pid}; echo ran >>{site.dir}/logs/reexec.log"
        site.reconfigure(
            lambda text: text.replace("reexec_command = ''", f"reexec_command = '{command}'")
        )
        first = layout()
        for _ in range(3):
            with site.connect() as connection:
                site.enter_decoy(connection)
            host.wait_for(lambda: layout() != first, "a new layout")
            assert site.get("/index.html").status == 200
        assert (site.dir / "logs/reexec.log").read_text() == "ran\n"
