"""Thresholds, alerts, outages and retention, as the team's outputs show them."""

import json
import os
import re
import signal
import subprocess

from harness.debian import promtool
from harness.host import wait_for
from harness.intruder import Intruder
from harness.sinks import whole_lines
from harness.site import TOP, Site
from harness.story import story
from harness.team import fetch, sent_of, tell_controller


def probe(site, prepare=lambda connection: None):
    with site.connect() as connection:
        prepare(connection)
        site.enter_decoy(connection)
    return story(site, connection)


def test_thresholds_test_marks_and_alerts(team):
    site = team.site
    own = probe(site, lambda each: tell_controller(site, f"/tests?source=127.0.0.1:{each.port}"))
    scanner = probe(site)
    assert (own["test"], "test" in scanner, scanner["severity"]) == (True, False, "probe")
    assert sent_of(own, team.secured.events)[0]["kipper"]["test"]

    tell_controller(site, "/alerts?text=the+patches+are+gone")
    assert re.search("ALERT .* the patches are gone", site.command("status").stdout)
    for read in (team.plain.raw, lambda: team.webhook.raw("/slack")):
        wait_for(lambda read=read: b"the patches are gone" in b"".join(read()), "the alert")
        assert scanner["id"].encode() not in b"".join(read())
    assert any(line.startswith(b"1 crit web-1 kipper alert") for line in team.plain.raw())


def test_the_file_is_opened_again_on_a_hang_up(team):
    wait_for(team.file.exists, "the file")
    rotated = team.file.rename(team.file.with_suffix(".1"))
    os.kill(team.site.controller_pid, signal.SIGHUP)
    wait_for(team.file.exists, "the new file")
    told = probe(team.site)
    sent_of(told, lambda: map(json.loads, whole_lines(team.file)))
    assert told["id"] not in rotated.read_text()


def test_an_output_that_was_down_catches_up_after_a_crash(team):
    site = team.site
    team.secured.__exit__()
    missed = probe(site)
    wait_for(lambda: site.status()["outputs"][0].get("error"), "the output to fail")
    with Intruder(site) as cut_short:
        cut_short.run("uname -a")
        wait_for(
            lambda: "uname -a" in site.incident(cut_short.connection).get("commands", []), "it"
        )
        site.kill_controller()
    site.start_controller()
    team.secured.__enter__()

    assert len(sent_of(missed, team.secured.events)) == len(missed["events"])
    last = sent_of(story(site, cut_short.connection), team.secured.events)[-1]
    assert last["message"].endswith("the controller died")
    assert "uname -a" in last["kipper"]["commands"]


def test_taken_ports_retention_and_holds(team):
    def observed():
        with site.connect() as connection:
            connection.probe(site.exploit)
        return site.incident(connection)["id"]

    taken = team.site.status()["console"]["url"].split("/")[2]
    settings = f'mode = "observe"\nconsole.listen = "{taken}"\nmetrics.listen = "{taken}"'
    with Site("nginx", "--settings", settings) as site:
        status = site.status()
        assert taken in status["console"]["error"]
        assert "in use" in status["metrics"]["error"]
        assert fetch(status["console"]["url"])[0] == 200

        held, _ = observed(), observed()
        site.command("incidents", "hold", held)
        site.reconfigure(lambda text: re.sub("retention = .*", "retention = '1s'", text))
        wait_for(lambda: site.status()["store"]["deleted"], "the other to expire")
        assert [(each["id"], each["held"]) for each in site.incidents()] == [(held, True)]
        assert "deleted 1 incidents older" in (site.dir / "logs/controller.log").read_text()


def test_a_leak_is_a_failure_of_safety(team):
    settings = "decoys.warm = 1\n" + team.webhook.output("/pager", 'threshold = "safety"')
    with Site("nginx", "--settings", settings, faults=True) as site:
        probe(site)
        site.await_warm()
        site.fault_file.write_text("leak-key")
        with site.connect() as connection:
            connection.probe(site.exploit)
        [[alert]] = [
            each["events"] for each in wait_for(lambda: team.webhook.bodies("/pager"), "it")
        ]
        assert alert["kipper"]["severity"] == "safety"
        assert "found key material" in alert["event"]["reason"]


def test_an_outputs_host_is_found_by_name_from_the_recorders_own_root(team):
    settings = team.webhook.output("/named", "heartbeats = true").replace("127.0.0.1", "localhost")
    assert "//localhost:" in settings
    with Site("nginx", "--settings", f'mode = "observe"\nheartbeat = "1s"\n{settings}'):
        wait_for(lambda: team.webhook.bodies("/named"), "a heartbeat")


def test_a_webhook_gets_its_headers_and_a_renewed_secret(team, tmp_path):
    def header(name):
        return team.webhook.headers.get("/signed", {}).get(name)

    secret = tmp_path / "token"
    secret.write_text("Bearer first-secret\r\n", encoding="utf-8-sig")
    secret.chmod(0o600)
    keys = f'heartbeats = true\nheaders.X-Team = "blue"\nheader_files.Authorization = "{secret}"'
    settings = 'mode = "observe"\nheartbeat = "1s"\n' + team.webhook.output("/signed", keys)
    with Site("nginx", "--settings", settings) as site:
        wait_for(lambda: header("Authorization") == "Bearer first-secret", "the secret")
        assert header("X-Team") == "blue"
        secret.write_text("two\nlines-of-secret")
        wait_for(lambda: "one line of text" in site.command("status").stdout, "the mistake")
        secret.write_text("Bearer second-secret\n")
        wait_for(lambda: header("Authorization") == "Bearer second-secret", "the new secret")
        said = (
            site.command("config", "show").stdout + (site.dir / "logs/controller.log").read_text()
        )
        assert str(secret) in said
        assert "-secret" not in said


def test_the_alert_rules_pass_their_tests_and_name_real_metrics(team):
    rules = TOP / "packaging/integrations/prometheus/kipper.rules.yml"
    tests = TOP / "tests/alert-rules.yml"
    subprocess.run([promtool(), "check", "rules", rules], check=True)
    subprocess.run([promtool(), "test", "rules", tests], check=True)
    alerts = set(re.findall(r"alert: (\w+)", rules.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", tests.read_text())) != set()
    probe(team.site)
    served = fetch(team.site.status()["metrics"]["url"])[1].decode()
    named = set(re.findall(r"kipper_\w+", rules.read_text()))
    assert set() != named <= set(re.findall(r"(?m)^kipper_\w+", served))
