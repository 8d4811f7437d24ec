"""What holds for the traps that are shipped, on the honey-patched servers and the stock ones."""

import signal

import pytest

from harness import scans
from harness.client import TLS13, request_bytes
from harness.comparing import comparable
from harness.host import wait_for
from harness.lending import TRUST, await_events, is_lent, new_source, write_in_decoy
from harness.site import WITH_TRAPS, Site
from harness.story import show
from harness.traps import (
    ANSWERED_PHP,
    EVERY_APPLICATION,
    TRAPS,
    assert_tells_it_all,
    check_then_exploit,
    incident_of,
    lent,
    send,
    trap_site,
)

# On honey-patched Apache, the real flaw's own patch comes first.
APACHES_OWN = {"traversal": {"CVE-2021-41773", "CVE-2021-42013"}}


@pytest.fixture(scope="module", params=WITH_TRAPS)
def site(request):
    trust = TRUST[request.param.split("+")[0]]
    with trap_site(request.param, EVERY_APPLICATION, "--include", trust) as running:
        running.mode = request.param
        yield running


def test_every_look_alike_sets_off_nothing(site):
    source = new_source()
    for trap in TRAPS.values():
        assert trap["look_alikes"]
        for look_alike in trap["look_alikes"]:
            assert not is_lent(send(site, source, look_alike["request"])), look_alike
    # Any earlier request of the source's would have begun its incident.
    send(site, source, "GET /.DS_Store")
    incident = incident_of(site, source)
    assert (incident["request"], incident.get("more_attempts")) == ("GET /.DS_Store HTTP/1.1", None)


def test_every_probe_sets_off_its_trap(site):
    for name, trap in TRAPS.items():
        names = {name, *APACHES_OWN.get(name, ())} if site.mode == "apache" else {name}
        for probe in trap["probes"]:
            site.await_warm()
            answer = send(site, source := new_source(), probe["request"], probe.get("body", ""))
            incident = incident_of(site, source)
            assert incident["patch"] in names, probe
            if "unfixed" in probe:
                assert incident["outcome"] == "decoy", (probe, incident)
                assert answer.matches(probe["unfixed"]), (probe, answer)
            else:
                assert incident["outcome"] == "observed", probe
                assert answer.status in (200, 400, 403, 404), (probe, answer)
                assert not is_lent(answer)


def test_a_check_and_what_follows_it_are_one_timeline(site):
    source = new_source()
    check_then_exploit(lambda code: lent(site, source, ANSWERED_PHP, code, tls=TLS13))
    assert_tells_it_all(lambda: show(site, incident_of(site, source)))


def test_a_script_that_was_dropped_runs_though_a_trap_has_its_name(site):
    source = new_source()
    lent(
        site,
        source,
        ANSWERED_PHP,
        """<?php file_put_contents("1.php", '<?php echo 6 * $_REQUEST["n"];');""",
    )
    assert lent(site, source, "GET /1.php?n=7") == "42"
    assert (
        lent(
            site, source, "POST /1.php", "n=8", ["Content-Type: application/x-www-form-urlencoded"]
        )
        == "48"
    )
    write_in_decoy(site, source, {"www/note.txt": "a note"})
    assert lent(site, source, "GET /note.txt") == "a note"
    assert send(site, new_source(), "GET /1.php?n=7").status == 404
    assert not (site.dir / "www/1.php").exists()


def test_a_body_may_come_after_its_headers(site):
    for probe in (TRAPS["phpunit"]["probes"][0], TRAPS["traversal"]["probes"][0]):
        site.await_warm()
        whole = request_bytes(probe["request"], probe["body"])
        with site.connect(source=new_source()) as connection:
            for start in range(0, len(whole), 40):
                connection.send(whole[start : start + 40])
                site.get("/index.html")
            assert connection.read().matches(probe["unfixed"])


def test_a_browser_gets_the_sites_own_answer(site):
    fetch, source, later = ["Sec-Fetch-Mode: no-cors"], new_source(), new_source()
    assert send(site, source, "GET /.env", headers=fetch).status == 404
    with site.connect(source=later) as connection:
        connection.request("GET /", headers=["Upgrade-Insecure-Requests: 1", "Accept-Language: en"])
        assert connection.request("GET /.env").status == 404
    for each in (source, later):
        assert incident_of(site, each)["reason"] == "the client is a browser"


def test_behind_a_proxy_a_get_is_lent_only_for_its_path(site):
    invoke = TRAPS["thinkphp"]["probes"][0]["request"]
    assert "DB_PASSWORD" in lent(
        site, "127.0.0.1", "GET /.env", headers=["X-Forwarded-For: 198.18.7.1"]
    )
    assert not is_lent(send(site, "127.0.0.1", invoke, headers=["X-Forwarded-For: 198.18.8.1"]))
    assert incident_of(site, "198.18.7.1")["proxy_ip"] == "127.0.0.1"
    assert "might store" in incident_of(site, "198.18.8.1")["reason"]


def test_a_login_is_recorded_without_the_cookie(site):
    source = new_source()
    lent(site, source, "POST /wp-login.php", "log=admin&pwd=letmein", ["Cookie: real=session"])
    [request] = await_events(site, source, "request")
    assert "log=admin&pwd=letmein" in request["detail"]
    assert "session" not in request["detail"]


@pytest.mark.parametrize("mode", ["nginx+module", "apache+module+h2", "lighttpd"])
def test_traps_work_over_http2(mode):
    with trap_site(mode) as site:
        source = new_source()
        assert "DB_PASSWORD" in lent(site, source, "GET /.env", http2=True)
        assert lent(site, source, ANSWERED_PHP, "<?php echo 6 * 7;", http2=True) == "42"


@pytest.mark.parametrize("mode", WITH_TRAPS)
def test_without_a_controller_every_answer_is_the_stock_servers(mode):
    probes = [probe for trap in TRAPS.values() for probe in trap["probes"] + trap["look_alikes"]]
    with trap_site(mode) as site, Site(site.server, "--stock") as stock:
        lent(site, new_source(), "GET /.env")
        site.kill_controller()
        assert list((site.dir / "run").glob("*.traps-*")), (
            "a controller that is killed leaves its table"
        )
        for probe in probes:
            assert comparable(site, probe) == comparable(stock, probe), probe
        # A stock server does not wait for the body of a request that it refuses. Apache does.
        if site.server != "apache":
            with site.connect() as connection:
                assert connection.request("POST /xmlrpc.php\nContent-Length: 9").status == 404

        site.start_controller()
        wait_for(lambda: is_lent(send(site, new_source(), "GET /.env")), "the traps")
        site.kill_controller(signal.SIGTERM)
        assert not list((site.dir / "run").glob("*.traps-*"))


@pytest.mark.parametrize("mode", WITH_TRAPS)
def test_most_of_what_scanners_send_is_recorded_and_much_is_answered(mode):
    """The applications are those that answer least."""
    with trap_site(
        mode, "--settings=traps.applications = ['api', 'aws', 'vscode', 'wp-backup']"
    ) as site:
        sent = []
        for request, body, share in scans.weighted():
            site.await_warm()
            sent.append((source := new_source(), share))
            send(site, source, request, body)
        send(site, last := new_source(), "GET /remote/login")
        incident_of(site, last)
        outcomes = {each["source_ip"]: each["outcome"] for each in site.incidents()}
        recorded = sum(share for source, share in sent if source in outcomes)
        answered = sum(share for source, share in sent if outcomes.get(source) == "decoy")
        print(f"{mode}: {recorded:.0%} recorded, {answered:.0%} answered")
        assert recorded >= 0.7
        assert answered >= 0.4
