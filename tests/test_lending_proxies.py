"""Behind proxies that pool their connections, one request is lent and no user's is."""

import contextlib
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import host
from harness.fronts import ORIGIN_KEY, Front
from harness.leaks import Search, images
from harness.lending import (
    TRUST,
    await_events,
    is_lent,
    lend_probe,
    lending_site,
    new_source,
    processes_of,
    read_request,
    take_over,
    write_in_decoy,
)
from harness.site import SERVERS
from harness.story import export

USERS, PROBES, MAX_ROUNDS = 50, 20, 2000


@pytest.fixture(scope="module", params=SERVERS)
def site(request, tmp_path_factory):
    kept = tmp_path_factory.mktemp("images")
    trust = f"--include={TRUST[request.param]}"
    with lending_site(request.param, trust, f"--keep-images={kept}") as running:
        running.kept = kept
        yield running


def browse(front, marks, stop):
    """One user's requests. Returns how many there were."""
    source, url, cookie, body = marks
    with front.connect(source) as connection:
        for done in range(MAX_ROUNDS):
            if stop.is_set() and done:
                return done
            answer = connection.request(f"POST /app/{url}", body, [f"Cookie: {cookie}"])
            assert (answer.status, b"production" in answer.body) == (200, True), answer
            assert not is_lent(answer)
            stop.wait(0.02)
    raise AssertionError("the probes took too long")


def pooled_connections(site):
    """The proxy's, by their ports."""
    port = f":{site.summary['http_port']:04X}"
    with open("/proc/thread-self/net/tcp") as table:
        rows = [line.split() for line in table]
    return {row[2] for row in rows if row[1].endswith(port) and row[3] == "01"}


@pytest.mark.parametrize("kind", ["haproxy", "nginx", "varnish"])
def test_a_probe_is_lent_while_fifty_users_share_its_connection(site, kind):
    users = [(new_source(), *(secrets.token_hex(12) for _ in range(3))) for _ in range(USERS)]
    attacker, agent, stop = new_source(), secrets.token_hex(12), threading.Event()
    site.await_warm()
    with Front(kind, site) as front, ThreadPoolExecutor(USERS) as threads:
        with contextlib.ExitStack() as ending:
            ending.callback(stop.set)
            browsing = [threads.submit(browse, front, marks, stop) for marks in users]
            # The probes then find only connections that users have had.
            host.wait_for(lambda: pooled_connections(site), "the users")
            with front.connect(attacker) as connection:
                for _ in range(PROBES):
                    answer = connection.probe(site.probe, [f"User-Agent: {agent}"])
                    assert is_lent(answer), site.status()["counts"]
                    assert answer.matches(site.probe["unfixed"])
                    stop.wait(0.02)
        requests = sum(each.result() for each in browsing) + PROBES
        assert 0 < len(pooled_connections(site)) <= USERS + 1 < requests / 2, "not pooled"

    await_events(site, attacker, "response", PROBES)
    [incident] = site.incidents("--source", attacker)
    assert (incident["method"], incident["proxy_ip"]) == ("lent", "127.0.0.1")
    values = [("a user", mark.encode()) for marks in users for mark in marks[1:]]
    search = Search([*values, ("the proxy", ORIGIN_KEY.encode()), ("the attacker", agent.encode())])
    addresses = [marks[0].encode() for marks in users]
    in_decoy = host.of_those_left(host.memory, processes_of(site, attacker)).values()
    for place, found in {
        "the decoy": [*in_decoy, *images(site.kept / incident["id"])],
        "the incident": export(site, incident).values(),
    }.items():
        assert search.within(*found) - {"the attacker"} == set(), place
        assert not any(address in each for address in addresses for each in found), place
    assert search.within(*export(site, incident).values()) == {"the attacker"}
    in_production = host.of_those_left(host.memory, site.workers()).values()
    assert "a user" in search.within(*in_production, site.backend_log().encode())


def test_a_cache_that_keeps_everything_has_no_decoys_answer_for_a_real_page(site):
    """Each probe is the first request for its URL, so the cache would keep what it got."""
    attacker, visitor = new_source(), new_source()
    site.await_warm()
    with Front("caching varnish", site) as front:
        with front.connect(attacker) as connection:
            assert is_lent(connection.probe(site.probe))
        with front.connect(visitor) as connection:
            assert is_lent(connection.probe(site.probe)), "it does keep a decoy's answer"

        def only_the_path_is_the_probe(method, url):
            with site.connect(source=new_source()) as direct:
                return is_lent(direct.request(f"{method} {url.split('?')[0]}", headers=["Via: x"]))

        tried = 0
        for patch in site.patches.values():
            for probe in patch["probes"]:
                method, url = probe["request"].split("\n")[0].split(" ")
                site.await_warm()
                if only_the_path_is_the_probe(method, url):
                    continue
                with front.connect(attacker) as connection:
                    connection.probe(probe)
                for asked in (url, url.split("?")[0]):
                    with front.connect(visitor) as connection:
                        assert not is_lent(connection.request(f"GET {asked}")), probe
                tried += 1
        assert tried >= 6
    reasons = {each.get("reason") for each in site.incidents("--source", attacker)}
    assert "a proxy might store a decoy's answer for a real page" in reasons


def test_a_real_page_that_the_intruder_has_replaced_is_productions(site):
    attacker = new_source()
    lend_probe(site, attacker)
    write_in_decoy(site, attacker, {"www/index.html": "defaced", "www/new.html": "dropped"})
    with Front("caching varnish", site) as front, front.connect(attacker) as connection:
        host.wait_for(lambda: site.get("/new.html", source=attacker).status == 200, "the mark")
        assert connection.request("GET /new.html").body == b"dropped"
        for path in ("/index.html", "/"):
            assert not is_lent(connection.request(f"GET {path}"))


def test_a_proxy_is_given_no_markup_to_act_on(site):
    attacker = new_source()
    site.write(
        {
            "www/private.txt": "for insiders",
            "www/esi.html": (esi := '<p><esi:include src="/private.txt"/>'),
        }
    )
    with Front("caching varnish", site) as front:

        def probe(query):
            with front.connect(attacker) as connection:
                return connection.request(site.probe["request"] + query)

        with front.connect() as connection:
            assert b"for insiders" in connection.request("GET /esi.html").body
        site.await_warm()
        with (
            take_over(site, attacker, lambda: probe("?1")) as decoy,
            ThreadPoolExecutor() as threads,
        ):
            answer = threads.submit(probe, "?2")
            read_request(decoy)
            decoy.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(esi)}\r\n\r\n{esi}".encode())
            assert answer.result().matches(site.probe["fixed"])
            assert b"for insiders" not in answer.result().body
    assert "markup" in await_events(site, attacker, "withheld")[0]["text"]
