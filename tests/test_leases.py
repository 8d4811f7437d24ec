"""A source that comes back finds its decoy as it left it."""

import hashlib
import signal
import subprocess

import pytest

from harness import host
from harness.fronts import Front
from harness.host import wait_for
from harness.intruder import SHELL, Intruder
from harness.lending import (
    STAY,
    TRUST,
    await_events,
    is_lent,
    leases,
    lend_probe,
    lending_site,
    new_source,
    processes_of,
    write_in_decoy,
)
from harness.site import SERVERS
from harness.story import events, show

SHORT_LEASE = f"--settings=decoys.lease = '{3 * host.SLOWDOWN}s'"
SCRIPT = "#!/bin/sh\\necho Content-Type: text/plain; echo; cat /proc/[0-9]*/comm\\n"
DIGEST = "#!/bin/sh\necho Content-Type: text/plain; echo; sha256sum; echo $PATH_INFO\n"
# Each is how a site answers for a missing file, other than by the server's own page.
ERROR_PAGES = {
    "nginx": "error_page 404 /dav/a.txt;",
    "apache": "ErrorDocument 404 /dav/a.txt",
    "lighttpd": 'server.error-handler = "/dav/a.txt"',
}
# The application has every path that no file has.
FRONT_CONTROLLERS = {
    "nginx": "location / { try_files $uri /app/; }",
    "apache": "<Location />\nFallbackResource /cgi-bin/status.cgi\n</Location>",
    "lighttpd": 'server.error-handler-404 = "/app/"',
}


@pytest.fixture(scope="module", params=SERVERS)
def site(request):
    with lending_site(request.param, f"--include={TRUST[request.param]}") as running:
        yield running


def drop(site, source, files):
    """Writes in a new decoy of the source's. No answer waits for a file that the test writes."""
    lend_probe(site, source)
    write_in_decoy(site, source, files)
    lend_probe(site, source)


@pytest.mark.parametrize("first", ["moved", "lent"])
@pytest.mark.parametrize("mode", ["apache", "apache+prefork"])
def test_a_dropped_script_runs_for_its_source_until_the_lease_ends(mode, first):
    source = new_source()
    with lending_site(mode, SHORT_LEASE) as site:
        with Intruder(site, source=source) as intruder:
            if first == "lent":
                intruder.connection.request("GET /index.html", headers=[STAY])
            intruder.run(f"""
                cd {site.dir}/www; printf '{SCRIPT}' >up.cgi; chmod +x up.cgi
                cp /bin/sleep /tmp/left-running; setsid /tmp/left-running 600 >/dev/null 2>&1 &""")
        wait_for(lambda: b"left-running" in site.get("/up.cgi", source=source).body, "the process")
        assert site.get("/up.cgi", source=new_source()).status == 404
        assert not (site.dir / "www/up.cgi").exists()
        running = processes_of(site, source)
        assert ["left-running"] in [
            each["Name"] for each in host.of_those_left(host.status, running).values()
        ]

        wait_for(lambda: not any(map(host.running, running)), "the lease to end")
        site.await_idle()
        assert site.get("/up.cgi", source=source).status == 404
        [incident] = wait_for(
            lambda: [each for each in site.incidents() if each.get("end")], "the end"
        )
        assert (incident["method"], incident["end"]) == (
            "lent" if first == "lent" else "prepared",
            "the lease ended",
        )
        assert "GET /up.cgi" in [
            each["text"][:11] for each in events(show(site, incident), "request")
        ]
        assert len(site.incidents()) == 1

        # Remembered files outlast it.
        lend_probe(site, source)
        again = site.get("/up.cgi", source=source)
        assert (again.status, b"left-running" in again.body) == (200, False)


def test_a_file_is_there_for_the_very_next_request():
    with lending_site("apache") as site:
        for number in range(20):
            with Intruder(site) as intruder:
                intruder.connection.request("GET /index.html", headers=[STAY])
                intruder.run(f"echo {number} >{site.dir}/www/{number}.txt")
            assert site.get(f"/{number}.txt").body == b"%d\n" % number


def test_nginx_serves_what_its_dav_flaw_wrote_and_then_forgets_it():
    source = new_source()
    with lending_site("nginx", SHORT_LEASE) as site:
        with site.connect(source=source) as connection:
            copy = "COPY /dav/a.txt\nDestination: /dav/../../www/escaped.txt"
            assert connection.request(copy, headers=[STAY]).status == 204
        assert is_lent(site.get("/escaped.txt", source=source))
        assert site.get("/escaped.txt", source=new_source()).status == 404
        running = processes_of(site, source)
        wait_for(lambda: not any(map(host.running, running)), "the lease to end")
        assert site.get("/escaped.txt", source=source).status == 404


def test_lighttpd_runs_a_dropped_script_until_the_lease_ends():
    source = new_source()
    start = "#!/bin/sh\nsetsid sleep 600 >/dev/null 2>&1 </dev/null &\necho Status: 200; echo"
    with lending_site("lighttpd", SHORT_LEASE) as site:
        drop(site, source, {"www/start.cgi": start, "www/up.cgi": SCRIPT.replace("\\n", "\n")})
        assert site.get("/start.cgi", source=source).status == 200
        wait_for(lambda: b"sleep" in site.get("/up.cgi", source=source).body, "the process")
        assert site.get("/up.cgi", source=new_source()).status == 404
        running = processes_of(site, source)
        wait_for(lambda: not any(map(host.running, running)), "the lease to end")
        assert site.get("/up.cgi", source=source).status == 404


def test_later_probes_reach_the_same_decoy_moved_or_lent(site):
    source = new_source()
    site.await_warm()
    with site.connect(source=source) as first:
        assert first.probe(site.probe).matches(site.probe["unfixed"])
        write_in_decoy(site, source, {"www/kept.txt": "still here"})
    for headers in ([STAY], [], [STAY], []):
        with site.connect(source=source) as connection:
            answer = connection.probe(site.probe, headers)
            assert answer.matches(site.probe["unfixed"])
            assert is_lent(answer) == bool(headers)
            assert connection.request("GET /kept.txt").body == b"still here"
    assert len(await_events(site, source, "revisit", 6)) == 6
    assert len(leases(site, source)) == len(site.incidents("--source", source)) == 1


@pytest.mark.parametrize("server", SERVERS)
def test_after_a_checkpoint_later_probes_are_lent(server):
    source = new_source()
    with lending_site(f"{server}+checkpoint") as site:
        with site.connect(source=source) as first:
            site.enter_decoy(first)
            write_in_decoy(site, source, {"www/kept.txt": "still here"})
        lend_probe(site, source, headers=())
        assert site.get("/kept.txt", source=source).body == b"still here"
        assert [each["method"] for each in site.await_incidents(1)] == ["checkpoint"]


def test_an_intruder_who_kills_the_server_gets_a_new_decoy():
    with lending_site("apache") as site:
        with Intruder(site) as intruder:
            intruder.connection.request(SHELL, "kill -9 -1")
        wait_for(lambda: len(processes_of(site, "127.0.0.1")) == 1, "all but init to end")
        lend_probe(site, "127.0.0.1")
        ended = wait_for(lambda: site.incidents()[0].get("end"), "the end")
        assert ended == "the decoy's server was killed"


def test_only_what_production_lacks_is_lent_and_only_to_its_source(site):
    source = new_source()
    names = ["index.html", "a b/é.txt", "later.txt"]
    drop(site, source, {f"www/{name}": "dropped" for name in names})
    site.write({"www/later.txt": "published"})
    assert site.get("/a%20b/%C3%A9.txt?x", source=source).body == b"dropped"
    assert site.get("/a%20b/%C3%A9.txt", source=new_source()).status == 404
    for path in ("/index.html", "/", "/later.txt", "/missing.txt", "/app/"):
        assert not is_lent(site.get(path, source=source)), path
    with site.connect(source=source) as browser:
        answer = browser.request("GET /a%20b/%C3%A9.txt", headers=["Sec-Fetch-Mode: navigate"])
        assert answer.status == 404
    assert len(site.incidents("--source", source)) == 1


def test_behind_a_proxy_the_lease_is_the_clients(site):
    source = new_source()
    drop(site, source, {"www/mine.txt": "dropped"})
    forged = [f"X-Forwarded-For: {source}"]
    with (
        Front("haproxy", site) as front,
        front.connect(source) as owner,
        front.connect(new_source()) as other,
    ):
        assert owner.request("GET /mine.txt").body == b"dropped"
        assert other.request("GET /mine.txt", headers=forged).status == 404
    with site.connect(source=new_source()) as forger:
        assert forger.request("GET /mine.txt", headers=forged).status == 404


def test_ordinary_requests_of_a_source_with_a_lease_need_no_controller(site):
    source = new_source()
    drop(site, source, {"www/mine.txt": "dropped"})

    def queued():
        listing = subprocess.check_output(["ss", "-Hxl", "src", f"{site.dir}/run/workers.sock"])
        return int(listing.split()[2])

    with site.stopped_controller():
        statuses = [
            site.get(path, source=source).status for path in ("/index.html", "/missing.txt")
        ]
        assert (statuses, queued()) == ([200, 404], 0)


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("page", [False, True], ids=["plain", "error page"])
def test_a_written_file_takes_a_body(server, page):
    source, body = new_source(), b"cmd=id&" * 30_000
    with lending_site(server, f"--include={ERROR_PAGES[server] * page}") as site:
        drop(site, source, {"www/in/digest.cgi": DIGEST})
        with site.connect(source=source) as connection:
            assert is_lent(connection.request("GET /in/digest.cgi"))
            answer = connection.request("POST /in/digest.cgi", body)
            assert is_lent(answer)
            if server != "nginx":
                assert hashlib.sha256(body).hexdigest().encode() in answer.body
                assert b"/more" in connection.request("GET /in/digest.cgi/more").body
            assert connection.request("GET /index.html").status == 200
        assert any(
            "cmd=id&cmd=id" in each["detail"] for each in await_events(site, source, "request", 4)
        )


@pytest.mark.parametrize("server", SERVERS)
def test_a_path_that_the_application_serves_is_never_covered(server):
    source = new_source()
    with lending_site(server, f"--include={FRONT_CONTROLLERS[server]}") as site:
        drop(site, source, {"www/about": "dropped"})
        with site.connect(source=source) as connection:
            for text, body in (
                ("GET /about", ""),
                ("POST /about", "a=b" * 9999),
                ("GET /about", ""),
            ):
                answer = connection.request(text, body)
                assert (answer.status, is_lent(answer)) == (200, False)
        with site.connect(source=source) as moved:
            moved.probe(site.probe)
            assert moved.request("GET /about").body == b"dropped"


def test_a_short_pool_takes_probes_leases_before_an_interactions():
    with lending_site("apache", "--settings=decoys.max = 5") as site:
        with Intruder(site, source=(intruders := new_source())) as intruder:
            intruder.run("echo >/tmp/mine; id")
        wait_for(
            lambda: site.incident(intruder.connection)["severity"] == "interaction",
            "the interaction",
        )
        scanners = [new_source() for _ in range(6)]
        for source in scanners:
            lend_probe(site, source)
        assert leases(site, intruders)
        ended = wait_for(lambda: site.incidents("--source", scanners[0])[0].get("end"), "the end")
        assert ended == "the pool was short of decoys"


@pytest.mark.parametrize("server", SERVERS)
def test_a_controller_that_stops_leaves_nothing_of_its_leases(server, leaves_nothing):
    with lending_site(server) as site:
        drop(site, source := new_source(), {"www/mine.txt": "dropped"})
        marks = site.dir / "run/workers.sock.leases"
        assert list(marks.rglob("mine.txt"))
        site.kill_controller(signal.SIGTERM)
        assert not list(marks.glob("*"))
        assert site.get("/mine.txt", source=source).status == 404
