"""A request whose connection must stay is replayed in a decoy."""

import hashlib
import os
import signal
import socket

import pytest

from harness import host
from harness.client import TLS13, request_bytes
from harness.lending import (
    STAY,
    TRUST,
    await_events,
    headers_of,
    is_lent,
    lend_probe,
    lending_site,
    new_source,
    read_request,
    take_over,
)
from harness.site import MODES, SERVERS

# These break the connection itself, and their manifests say so.
NOT_REPLAYABLE = {"CVE-2013-2028", "CVE-2019-11072"}
REDIRECT_TO_HTTPS = {
    "nginx": "if ($scheme = http) { return 301 https://$host$request_uri; }",
    "apache": "RewriteCond %{HTTPS} off\nRewriteRule ^/icons https://localhost/ [R]",
    "lighttpd": '$HTTP["scheme"] == "http" { url.redirect = ("^/img" => "https://localhost/") }',
}
# A probe with a body, for a script that answers with that body's digest.
DIGEST = {
    "apache": "POST /cgi-bin/.%2e/.%2e/.%2e/.%2e{}/static/digest.cgi",
    "lighttpd": "POST /img../digest.cgi",
}


@pytest.fixture(scope="module", params=[*MODES, "nginx+checkpoint"])
def site(request):
    with lending_site(request.param) as running:
        yield running


@pytest.fixture(scope="module", params=["nginx", "apache+h2", "lighttpd"])
def shop(request):
    trust = TRUST[request.param.removesuffix("+h2")]
    settings = "--settings=admission.ignore = ['198.18.7.0/24']"
    with lending_site(request.param, f"--include={trust}", settings) as running:
        yield running


def test_every_honey_patch_is_lent_unchanged(site):
    source = new_source()
    site.await_warm()
    for name, patch in site.patches.items():
        for probe in patch["probes"]:
            with site.connect(source=source) as connection:
                answer = connection.probe(probe, [STAY])
            expected = dict(probe["fixed" if name in NOT_REPLAYABLE else "unfixed"])
            # That type is not one of a lent answer's.
            if expected.get("holds") == "multipart/byteranges":
                expected["holds"] = ""
            assert answer.matches(expected), (name, answer)
            assert is_lent(answer) == (name not in NOT_REPLAYABLE), (name, answer)
    [incident] = site.await_incidents(1, "--source", source, "--outcome=decoy")
    assert incident["method"] == "lent"


@pytest.mark.parametrize("header", ["Origin: https://example.org", "Cookie: a=b", STAY])
@pytest.mark.parametrize("way", [{}, {"tls": TLS13}, {"http2": True}], ids=["http", "tls", "h2"])
def test_a_scanners_header_gets_the_unfixed_answer_and_the_connection_stays(shop, header, way):
    shop.await_warm()
    with shop.connect(source=(source := new_source()), **way) as connection:
        for _ in range(2):
            answer = connection.probe(shop.probe, [header])
            assert answer.matches(shop.probe["unfixed"])
            assert is_lent(answer)
            assert b"production" in connection.request("GET /app/").body
    assert shop.await_incidents(1, "--source", source)[0]["method"] == "lent"


def test_apaches_http2_is_lent_without_any_such_header():
    with lending_site("apache+h2") as site, site.connect(http2=True) as connection:
        streams = [connection.open(site.exploit["request"]), connection.open("GET /app/")]
        probed, ordinary = map(connection.wait, streams)
        assert probed.matches(site.exploit["unfixed"])
        assert b"production" in ordinary.body
        shell = site.patches["CVE-2021-41773"]["probes"][2]
        assert connection.probe(shell).matches(shell["unfixed"])
        # Its length is not told beforehand.
        connection.write(
            stream := connection.open(shell["request"], end=False), shell["body"].encode()
        )
        assert connection.wait(stream).matches(shell["unfixed"])


def test_pipelined_requests_keep_their_order(shop):
    line = shop.probe["request"].removeprefix("GET ")
    texts = ["GET /dav/a.txt", f"GET {line}", f"HEAD {line}", "GET /app/", f"GET {line}"]
    shop.await_warm()
    with shop.connect(source=new_source()) as connection:
        connection.send(b"".join(request_bytes(text, headers=[STAY]) for text in texts))
        answers = [connection.read(text.split()[0]) for text in texts]
    assert [is_lent(answer) for answer in answers] == [False, True, True, False, True]
    assert headers_of(answers[2])["content-length"] == str(len(answers[1].body))
    assert answers[4].matches(shop.probe["unfixed"])


def test_a_client_that_stops_sending_gets_its_answer(shop):
    shop.await_warm()
    with shop.connect(source=new_source()) as connection:
        connection.send(request_bytes(shop.probe["request"], headers=[STAY]))
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.read().matches(shop.probe["unfixed"])


def test_credentials_are_taken_out(shop):
    source = new_source()
    with take_over(shop, source) as decoy, shop.connect(source=source) as connection:
        headers = ["Cookie: id=secret", "Authorization: Bearer secret", "User-Agent: a scanner"]
        connection.send(request_bytes(shop.probe["request"], headers=headers))
        replayed = read_request(decoy)
    assert b"a scanner" in replayed
    assert b"secret" not in replayed


def test_a_cookie_that_is_the_probe_stays():
    with lending_site("apache") as site, site.connect() as connection:
        cookie = "Cookie: () { :;}; echo; /usr/bin/env; /usr/bin/id"
        answer = connection.request("GET /cgi-bin/settings.cgi", headers=[cookie])
        assert is_lent(answer)
        assert b"uid=33" in answer.body
        assert b"REMOTE_ADDR=127.0.0.1" in answer.body


@pytest.mark.parametrize(
    ("server", "directives"),
    [
        (
            "apache",
            'RequestHeader set X-Key "added-secret" early\nRequestHeader set Accept "added-secret"',
        ),
        ("lighttpd", 'setenv.add-request-header = ("X-Key" => "added-secret")'),
    ],
)
def test_a_header_that_the_server_adds_is_not_replayed(server, directives):
    with lending_site(server, f"--include={directives}") as site:
        source = new_source()
        with take_over(site, source) as decoy, site.connect(source=source) as connection:
            connection.send(request_bytes(site.probe["request"], headers=[STAY]))
            replayed = read_request(decoy)
    assert STAY.encode() in replayed
    assert b"added-secret" not in replayed


@pytest.mark.parametrize("server", DIGEST)
def test_a_body_arrives_whole_up_to_its_limit(server):
    def chunked(body):
        return b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)

    with lending_site(server) as site:
        probe = DIGEST[server].format(site.dir)
        for size in (1, 100_000, 2 << 20, (2 << 20) + 1):
            body = (b"0123456789abcdefg" * size)[:size]
            for sent, headers in ((body, []), (chunked(body), ["Transfer-Encoding: chunked"])):
                with site.connect() as connection:
                    answer = connection.request(probe, sent, [STAY, *headers])
                assert is_lent(answer) == (size <= 2 << 20), (size, headers, answer)
                assert (hashlib.sha256(body).hexdigest().encode() in answer.body) == is_lent(answer)
        with site.connect() as connection:
            headers = [STAY, "Expect: 100-continue", "Content-Length: 1"]
            connection.send(request_bytes(probe, headers=headers))
            assert b" 100 " in connection.file.readline()
            connection.file.readline()
            connection.send(b"x")
            assert hashlib.sha256(b"x").hexdigest().encode() in connection.read().body


@pytest.mark.parametrize("server", SERVERS)
def test_a_decoy_knows_that_the_client_used_tls(server):
    with lending_site(server, f"--include={REDIRECT_TO_HTTPS[server]}") as site:
        if server == "apache":
            site.probe = site.exploit
        lend_probe(site, new_source(), tls=TLS13)
        with site.connect() as connection:
            assert not connection.probe(site.probe, [STAY]).matches(site.probe["unfixed"])


@pytest.mark.parametrize("server", SERVERS)
def test_a_client_that_the_proxy_protocol_names_is_lent(server):
    preface = b"PROXY TCP4 198.18.3.4 127.0.0.1 4711 443\r\n"
    trust = "set_real_ip_from 127.0.0.1; real_ip_header proxy_protocol;" * (server == "nginx")
    with lending_site(f"{server}+proxy-protocol", f"--include={trust}") as site:
        lend_probe(site, "127.0.0.1", tls=TLS13, preface=preface)
        [incident] = site.await_incidents(1)
    assert (incident["source_ip"], incident["proxy_ip"]) == ("198.18.3.4", "127.0.0.1")


@pytest.mark.parametrize("client", ["198.18.5.6", "2001:db8::5"])
def test_the_source_is_the_address_that_the_server_believes(shop, client):
    lend_probe(shop, "127.0.0.1", [f"X-Forwarded-For: 198.18.9.9, {client}"])
    [incident] = shop.await_incidents(1, "--source", client)
    assert (incident["outcome"], incident["proxy_ip"]) == ("decoy", "127.0.0.1")


def test_the_ignore_list_takes_that_address_and_a_forged_one_gains_nothing(shop):
    header = ["X-Forwarded-For: 198.18.7.7"]
    with shop.connect() as proxy:
        assert proxy.probe(shop.probe, header).matches(shop.probe["fixed"])
    shop.await_count("ignored", 1)
    lend_probe(shop, source := new_source(), header)
    assert "proxy_ip" not in shop.await_incidents(1, "--source", source)[0]
    assert not shop.incidents("--source=198.18.7.7")


def test_a_flaw_that_lighttpd_finds_before_its_modules_run_has_that_source_too():
    with lending_site("lighttpd", f"--include={TRUST['lighttpd']}") as site:
        request = site.patches["CVE-2014-2324"]["probes"][0]["request"].replace("GET", "POST")
        with site.connect() as proxy:
            assert is_lent(proxy.request(request, headers=["X-Forwarded-For: 198.18.5.6"]))
        assert site.await_incidents(1)[0]["source_ip"] == "198.18.5.6"


def test_a_htaccess_file_stays_in_production():
    override = "--include=<Directory /srv/*/cgi-bin>\nAllowOverride All\n</Directory>"
    with lending_site("apache", override) as site:
        site.write({"cgi-bin/.htaccess": "SetEnv PASSWORD from-the-htaccess-file"})
        with site.connect() as connection:
            probe = "User-Agent: () { :;}; echo; /usr/bin/env"
            answer = connection.request("GET /cgi-bin/settings.cgi", headers=[probe])
        assert is_lent(answer)
        assert b"SCRIPT_NAME" in answer.body
        assert b"from-the-htaccess-file" not in answer.body


def test_a_module_that_is_not_accepted_is_lent():
    module = "--include=LoadModule usertrack_module modules/mod_usertrack.so\nCookieTracking on"
    with lending_site("apache", module) as site:
        assert "set-cookie" in headers_of(site.get("/index.html"))
        with site.connect() as connection:
            answer = connection.probe(site.exploit)
        assert is_lent(answer)
        assert "set-cookie" not in headers_of(answer)


@pytest.mark.parametrize("server", SERVERS)
def test_the_fixed_answer_comes_without_a_controller(server):
    def is_fixed():
        with site.connect(source=new_source()) as connection:
            answer = connection.probe(site.probe, [STAY])
            assert connection.request("GET /index.html").status == 200
        return answer.matches(site.probe["fixed"]) and not is_lent(answer)

    with lending_site(server, timeout_ms=500) as site:
        with site.stopped_controller():
            assert is_fixed()
        host.wait_for(lambda: not is_fixed(), "lending to go on")
        site.kill_controller()
        assert is_fixed()


@pytest.mark.parametrize("way", [{}, {"tls": TLS13}, {"http2": True}], ids=["http", "tls", "h2"])
def test_a_large_answer_that_was_held_back_arrives_whole(shop, way):
    """Behind a proxy these probes are offered and then not lent."""
    content = os.urandom(5 << 20)
    script = f"#!/bin/sh\necho Status: 200; echo; cat {shop.dir}/www/large"
    shop.write({"www/large": content, "cgi-bin/large.cgi": script})
    (shop.dir / "cgi-bin/large.cgi").chmod(0o755)
    probe = {
        "nginx": "GET /large\nRange: bytes=-9223372036854775000,-9223372036854775000",
        "apache": "GET /cgi-bin/large.cgi\nUser-Agent: () { :;}; id",
        "lighttpd": "GET /cgi-bin/large.cgi\nProxy: http://198.18.0.9",
    }[shop.server]
    with shop.connect(source=(source := new_source()), **way) as connection:
        for _ in range(2):
            assert connection.request(probe, headers=["Via: 1.1 cache"]).body == content
    assert "might store" in shop.await_incidents(2, "--source", source)[0]["reason"]


def test_lending_goes_on_after_its_helper_has_died(shop):
    lend_probe(shop, source := new_source())
    os.kill(host.helper(shop.controller_pid, "lending"), signal.SIGKILL)

    def is_lent_again():
        with shop.connect(source=source) as connection:
            answer = connection.probe(shop.probe, [STAY])
        assert answer.matches(shop.probe["unfixed" if is_lent(answer) else "fixed"])
        return is_lent(answer)

    host.wait_for(is_lent_again, "a new decoy")


def test_the_timeline_has_each_request_and_answer(shop):
    source = new_source()
    for number in range(3):
        lend_probe(shop, source, [STAY, f"User-Agent: number-{number}"])
    requests = await_events(shop, source, "request", 3)
    assert all(f"number-{number}" in each["detail"] for number, each in enumerate(requests))
    assert [each["text"][:12] for each in await_events(shop, source, "response", 3)] == [
        "HTTP/1.1 200"
    ] * 3
    assert len(await_events(shop, source, "revisit", 2)) == 2
    assert shop.incidents("--source", source)[0]["severity"] == "probe"
