"""The false secrets that traps hand out, and what happens when one comes back."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness.host import wait_for
from harness.lending import await_events, new_source
from harness.site import Site
from harness.traps import (
    APPLICATIONS,
    TRAPS,
    incident_of,
    is_trapped,
    lent,
    password_in,
    send,
    trap_site,
)

WAYS_BACK = {
    "a login": lambda token: ("POST /wp-login.php", f"log=admin&pwd={token}", []),
    "an escaped query": lambda token: (f"GET /.git/config?a=key%3D{token}%26b", "", []),
    "a header": lambda token: ("GET /.env", "", [f"X-Api-Key: {token}"]),
    "a cookie": lambda token: ("GET /.env", "", [f"Cookie: a={token}"]),
    "a body that no decoy gets": lambda token: ("POST /phpmyadmin/", f"password={token}", []),
    "Basic": lambda token: (
        "GET /manager/html",
        "",
        ["Authorization: Basic " + base64.b64encode(f"admin:{token}".encode()).decode()],
    ),
}


@pytest.fixture(scope="module", params=["nginx+module", "apache+module", "lighttpd"])
def site(request):
    with trap_site(request.param) as running:
        yield running


def alerts_about(site, source):
    return [
        each["text"] for each in site.status()["alerts"] if f"given to {source} " in each["text"]
    ]


def test_each_source_has_honeytokens_of_its_own(site):
    one, other = new_source(), new_source()
    first, again, others = (lent(site, source, "GET /.env") for source in (one, one, other))
    assert first == again
    assert password_in(first) != password_in(others)

    def exported():
        tokens = json.loads(site.command("honeytokens", "export", "--json").stdout)
        return [each for each in tokens if each["value"] == password_in(first)]

    [token] = wait_for(exported, "the honeytoken")
    assert token["place"] == f"a trap's answer to {one}"
    assert token["incidents"] == [incident_of(site, one)["id"]]


@pytest.mark.parametrize("way", WAYS_BACK)
def test_a_honeytoken_that_comes_back_names_who_took_it(site, way):
    taker, user, guesser = new_source(), new_source(), new_source()
    token = password_in(lent(site, taker, "GET /.env"))
    site.await_warm()
    send(site, guesser, *WAYS_BACK[way](token[:5].swapcase() + "x" + token[5:-1]))
    site.await_warm()
    for _ in range(2):
        send(site, user, *WAYS_BACK[way](token))
    incident = incident_of(site, user)
    wait_for(lambda: alerts_about(site, taker), "the alert")
    told = f"a honeytoken that was given to {taker} has come back from {user}, in incident {incident['id']}"
    assert alerts_about(site, taker) == [told]


def test_git_dumper_rebuilds_the_repository(site, tmp_path):
    site.await_warm()
    dumper = Path(sys.executable).with_name("git-dumper")
    url = f"http://127.0.0.1:{site.summary['http_port']}/.git/"
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    subprocess.run([dumper, url, tmp_path / "taken"], check=True, env=environment, timeout=120)

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=tmp_path / "taken", text=True)

    git("fsck", "--strict")
    assert git("status", "--porcelain") == ""
    assert "Release" in git("log")
    password = password_in(lent(site, "127.0.0.1", "GET /.env"))
    assert password in (tmp_path / "taken/config/database.php").read_text()
    assert await_events(site, "127.0.0.1", "revisit", 5)


def test_the_seed_picks_a_few_applications_and_keeps_to_them():
    probes = {
        "api": "/api/.env",
        "aws": "/.aws/credentials",
        "phpinfo": "/phpinfo.php",
        "spring": "/actuator/env",
        "stages": "/.env.production",
        "vscode": "/.vscode/sftp.json",
        "wp-backup": "/wp-config.php.bak",
    }
    assert sorted(probes) == APPLICATIONS

    def answered():
        return {name for name, path in probes.items() if is_trapped(site, path)}

    with trap_site("nginx+module") as site:
        chosen = answered()
        listed = json.loads(site.command("patches", "list", "--json").stdout)
        assert len(chosen) == 4
        assert chosen == {name for each in listed for name in each.get("applications", [])}
        assert len(site.await_incidents(len(probes))) == len(probes)
        site.reconfigure(str)
        wait_for(lambda: is_trapped(site, "/.env"), "the traps")
        assert answered() == chosen


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("mode = 'observe'", "the mode is observe"),
        ("admission.lend = false", "admission.lend is off"),
    ],
)
def test_where_nothing_is_lent_traps_still_record(setting, reason):
    with Site("nginx", f"--settings={setting}", "--settings=decoys.warm = 1", lend=True) as site:
        for probe in TRAPS["git"]["probes"]:
            assert send(site, "127.0.0.1", probe["request"]).status == 404
        wait_for(lambda: incident_of(site, "127.0.0.1").get("more_attempts") == 2, "the others")
        incident = incident_of(site, "127.0.0.1")
        assert (incident["patch"], incident["outcome"], incident["reason"]) == (
            "git",
            "observed",
            reason,
        )
