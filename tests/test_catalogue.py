"""What holds for every manifest, beside test_exploits.py, and what is special to one flaw."""

import subprocess
from urllib.parse import quote

import pytest

from harness.client import request_bytes
from harness.comparing import comparable
from harness.host import wait_for
from harness.lending import TRUST
from harness.site import SERVERS, Site, patches


def every(site, *kinds):
    return [
        (name, probe)
        for name, patch in site.patches.items()
        for kind in kinds
        for probe in patch[kind]
    ]


def test_the_catalogue_is_complete():
    for server, fewest in {"apache": 8, "nginx": 6, "lighttpd": 4}.items():
        assert len(patches(server)) >= fewest
        for patch in patches(server).values():
            assert all(patch[key] for key in ("needs", "trigger", "honey", "probes", "look_alikes"))
            assert "REVIEW" not in str(patch)
            assert all(probe["fixed"] != probe["unfixed"] for probe in patch["probes"])


@pytest.mark.parametrize("server", SERVERS)
def test_without_a_controller_every_answer_is_the_stock_builds(server):
    with Site(server, "--settings=decoys.warm = 1") as site, Site(server, "--stock") as stock:
        assert comparable(site, site.exploit) != comparable(stock, site.exploit)
        site.kill_controller()
        for _, probe in every(site, "probes", "look_alikes"):
            answer = comparable(site, probe)
            assert answer.startswith(b"HTTP/1.1 %d" % probe["fixed"]["status"]), probe
            assert answer == comparable(stock, probe), probe


@pytest.mark.parametrize("server", SERVERS)
def test_no_probe_moves_a_shared_connection(server):
    """Some patches fork before the server has read the headers, or acted on them."""
    with Site(server, "--include", TRUST[server]) as site:
        expected = []
        for name, probe in every(site, "probes"):
            with site.connect() as connection:
                answer = connection.probe(probe, ["x-forwarded-for: 198.18.0.7"])
                assert answer.matches(probe["fixed"]), probe
            expected.append((name, "observed"))
        incidents = site.await_incidents(len(expected))
        recorded = [(each["patch"], each["outcome"]) for each in incidents]
        assert sorted(recorded) == sorted(expected)


@pytest.mark.parametrize(("flags", "state"), [([], "VULNERABLE"), (["--stock"], "NOT VULNERABLE")])
def test_nmap_finds_only_the_honey_patched_apache_vulnerable(flags, state):
    with Site("apache", *flags) as site:
        command = ["nmap", "-n", "-Pn", "-sT", f"-p{site.summary['http_port']}", "127.0.0.1"]
        command += ["--script=+http-vuln-cve2011-3192", "--script-args=vulns.showall"]
        report = subprocess.check_output(command, text=True, timeout=120)
        assert f"State: {state}" in report


def test_apaches_special_cases():
    with Site("apache") as site:
        shellshock = site.patches["CVE-2014-6271"]["probes"][0]
        with site.connect() as connection:
            missing = shellshock["request"].replace("settings.cgi", "missing.cgi")
            assert connection.request(missing).status == 404
            assert site.incident(connection)["outcome"] == "decoy"

        # Headers that have not arrived might be a browser's, and the fix does not wait for them.
        with site.connect() as connection:
            connection.send(b"GET @198.18.0.9/legacy/x HTTP/1.1\r\nHost: localhost\r\n")
            assert connection.read().status == 400

        # A place beside the document root is known by name, whatever production has there.
        for name in ("www/index.html", "planted.txt"):
            with site.connect() as connection:
                answer = connection.request(f"GET /html{quote(str(site.dir))}/{name}%3f")
                assert answer.status == 403
                assert b"REAL-SECRET" not in answer.body
        assert len(site.await_incidents(1, "--patch=CVE-2024-38475")) == 1


@pytest.mark.parametrize("private", [".htaccess", "RewriteMap"])
def test_a_request_that_may_hold_one_of_apaches_private_files_stays(private):
    directives = {
        ".htaccess": "<Directory /srv/*/www>\nAllowOverride All\n</Directory>",
        "RewriteMap": "RewriteMap keys txt:/etc/debian_version",
    }
    with Site("apache", "--include", directives[private]) as site:
        (site.dir / "www/.htaccess").write_text("SetEnv TOKEN REAL-SECRET-in-htaccess\n")
        late = site.patches["CVE-2011-3192"]["probes"][1]
        with site.connect() as connection:
            assert connection.probe(late).matches(late["fixed"])
            assert private in site.incident(connection)["reason"]
        with site.connect() as connection:
            site.enter_decoy(connection)


def test_nginxs_special_cases():
    own_realip = """location /own/ {
        set_real_ip_from 127.0.0.1; real_ip_header X-Client;
        rewrite ^(.*)$ /moved?a; set $copy $1; return 200 "$remote_addr $copy"; }"""
    with Site("nginx", "--include", own_realip) as site:
        with site.connect() as connection:
            assert connection.probe(site.patches["CVE-2013-2028"]["probes"][0]).status == 200
            connection.send(b"x" * 8192)
            assert connection.read().status == 0
            assert wait_for(lambda: site.incident(connection).get("end"), "the decoy to end")

        # A scanner steps through query lengths on one connection, and looks for a few that crash.
        with site.connect() as connection:
            lengths = range(1500, 1950, 5)
            for length in lengths:
                connection.send(request_bytes("GET /index.php/a%0Ab.php?" + "Q" * length))
            statuses = {length: connection.read().status for length in lengths}
            assert {n: status for n, status in statuses.items() if status != 200} == dict.fromkeys(
                [1755, 1760, 1765], 502
            )

        # This location has not yet taken the header's address when its rewrite runs.
        with site.connect() as connection:
            answer = connection.request("GET /own/" + "+" * 30, headers=["X-Client: 198.18.0.7"])
            assert answer.body == b"127.0.0.1 /own/" + b"+" * 30
            assert site.await_incidents(1, "--source=198.18.0.7")[0]["outcome"] == "observed"
