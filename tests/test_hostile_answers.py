"""The test speaks for a decoy that an intruder has taken over."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import host
from harness.browser import chromium
from harness.client import request_bytes
from harness.fronts import Front
from harness.lending import (
    SAFETY,
    STAY,
    await_events,
    headers_of,
    is_lent,
    lending_site,
    new_source,
    read_request,
    take_over,
)
from harness.network import new_network

SECRET = "only-for-production"
INCLUDE = '<!--#include virtual="/internal.txt" --><!--#include file="internal.txt" -->'
# Each server acts on content, and on a back end's headers, as far as it can be told to.
ACTING = {
    "nginx+one-worker": "ssi on; ssi_types *; gzip on; gzip_types *; gzip_min_length 1;"
    "add_header Set-Cookie from=production always; location = /internal.txt { internal; }",
    "apache": "LoadModule include_module modules/mod_include.so\n"
    "<Location />\nOptions +Includes\nSetOutputFilter INCLUDES\n</Location>\n"
    "Header always set Set-Cookie from=production",
    "lighttpd": 'server.modules += ("mod_ssi")\nssi.extension = (".html")\n'
    'static-file.exclude-extensions = (".html")\ncgi.x-sendfile = "enable"\n'
    'setenv.add-response-header = ("Set-Cookie" => "from=production")',
}
SERVERS_OWN = {"server", "date", "connection", "keep-alive", "content-type", "content-length"}
HOSTILE_HEADERS = [
    "Set-Cookie: stolen=1",
    "Location: /internal.txt",
    "Refresh: 0; url=//example.org",
    "Strict-Transport-Security: max-age=99999999",
    'Alt-Svc: h2="example.org:443"',
    "Access-Control-Allow-Origin: *",
    "Service-Worker-Allowed: /",
    'Clear-Site-Data: "*"',
    "Content-Security-Policy: script-src *",
    "Cache-Control: public, max-age=99999",
    "Content-Encoding: gzip",
    "X-Accel-Redirect: /internal.txt",
    "X-Sendfile: {dir}/www/internal.txt",
    "X-LIGHTTPD-send-file: {dir}/www/internal.txt",
    "Content-Type: text/html; charset=utf-7; a=%0d%0aSet-Cookie: stolen=1",
]
SECOND = "HTTP/1.1 200 OK\r\nSet-Cookie: stolen=1\r\nContent-Length: 5\r\n\r\nsplit"
BADLY_FRAMED = {
    "not HTTP": "hello\r\n\r\n",
    "two lengths": "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 9\r\n\r\n123456789",
    "a short body": "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n1",
    "a bad chunk": "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n" + SECOND,
    "a lone return": "HTTP/1.1 200 OK\r\nA: b\rSet-Cookie: stolen=1\r\nContent-Length: 0\r\n\r\n",
    "a redirect": "HTTP/1.1 302 Found\r\nLocation: //example.org\r\nContent-Length: 0\r\n\r\n",
    "a password prompt": "HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n",
    "an upgrade": "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    "early hints": "HTTP/1.1 103 Hints\r\nLink: <//example.org>\r\n\r\n" + SECOND,
}


@pytest.fixture(scope="module", params=ACTING)
def site(request):
    patience = f"--settings=deadlines.answer = '{min(50, 2 * host.SLOWDOWN)}s'"
    with (
        new_network(),
        lending_site(request.param, f"--include={ACTING[request.param]}", patience) as running,
    ):
        running.write({"www/internal.txt": SECRET, "www/includes.html": INCLUDE})
        yield running


def answer_with(body, *headers):
    return "\r\n".join(
        ["HTTP/1.1 200 OK", f"Content-Length: {len(body)}", *headers, "", body]
    ).encode()


@contextlib.contextmanager
def waiting(site, source=None):
    """Yields a client whose probe has reached the decoy, and the decoy. Afterwards the client's
    connection must be in step, and must be production's."""
    source = source or new_source()
    with take_over(site, source) as decoy, site.connect(source=source) as client:
        client.send(request_bytes(site.probe["request"], headers=[STAY, "Accept-Encoding: gzip"]))
        read_request(decoy)
        yield client, decoy
        later = client.request("GET /dav/a.txt")
        assert later.body == (site.dir / "www/dav/a.txt").read_bytes()


def assert_fixed(site, answer):
    assert answer.status == site.probe["fixed"]["status"]
    assert not is_lent(answer)
    assert "stolen" not in str(answer)


def test_no_header_of_a_decoys_passes_and_no_filter_acts(site):
    real = site.get("/includes.html")
    assert SECRET.encode() in real.body
    assert "set-cookie" in headers_of(real)
    with waiting(site) as (client, decoy):
        decoy.sendall(
            answer_with(INCLUDE, *(each.format(dir=site.dir) for each in HOSTILE_HEADERS))
        )
        answer = client.read()
    assert answer.body == INCLUDE.encode()
    assert {
        name: value for name, value in headers_of(answer).items() if name not in SERVERS_OWN
    } == SAFETY
    assert headers_of(answer)["content-type"] in ("text/html", "application/octet-stream")
    assert len(answer.headers) == len(headers_of(answer))


@pytest.mark.parametrize("kind", BADLY_FRAMED)
def test_what_cannot_be_rebuilt_gives_the_fixed_answer(site, kind):
    with waiting(site, source := new_source()) as (client, decoy):
        decoy.sendall(BADLY_FRAMED[kind].encode())
        decoy.close()
        assert_fixed(site, client.read())
    assert await_events(site, source, "withheld")


@pytest.mark.parametrize(
    "framing",
    [
        "Content-Length: 1\r\n\r\n1",
        "Transfer-Encoding: chunked\r\n\r\n1\r\n1\r\n0\r\nSet-Cookie: stolen=1\r\n\r\n",
    ],
    ids=["length", "chunks"],
)
def test_a_second_answer_reaches_nobody(site, framing):
    with waiting(site) as (client, decoy):
        decoy.sendall(f"HTTP/1.1 200 OK\r\n{framing}{SECOND}".encode())
        answer = client.read()
        assert (answer.body, "stolen" in str(answer)) == (b"1", False)
        assert client.probe(site.probe).matches(site.probe["unfixed"])


def test_an_endless_body_is_cut_off(site):
    with waiting(site) as (client, decoy):
        decoy.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with pytest.raises(ConnectionError):
            decoy.sendall(bytes(64 << 20))
        assert_fixed(site, client.read())


@pytest.mark.parametrize(
    "said", [b"", b"HTTP/1.1 200 OK\r\n\r\nand then nothing"], ids=["nothing", "a start"]
)
def test_silence_ends_in_the_fixed_answer(site, said):
    with waiting(site, source := new_source()) as (client, decoy):
        decoy.sendall(said)
        assert_fixed(site, client.read())
    assert "in time" in await_events(site, source, "withheld")[0]["text"]


def test_others_are_served_while_a_decoy_keeps_silent(site):
    with waiting(site) as (client, decoy):
        assert [site.get("/index.html").status for _ in range(20)] == [200] * 20
        # It would be too late for this, had they been kept waiting.
        decoy.sendall(answer_with("at last"))
        assert client.read().body == b"at last"


def test_clients_that_give_up_leave_nothing_in_a_worker(site):
    def loan_files():
        return host.descriptors_named(site.workers(), "hp-loan")

    source = new_source()
    with take_over(site, source) as decoy:
        with site.connect(source=source) as client:
            client.send(request_bytes(site.probe["request"], headers=[STAY]))
            read_request(decoy)
            assert loan_files()
        host.wait_for(lambda: not loan_files(), "the loan to end")
    assert site.get("/index.html").status == 200


def test_chromium_runs_no_script_of_a_decoys_and_takes_no_cookie(site):
    """Only a cache that ignores no-store would show it a decoy's page."""
    script = "document.cookie = 'stolen=1'; top.document.documentElement.dataset.{} = 'ran'"
    html = f"<p>The page</p><script>{script}</script>"
    path, source = site.probe["request"].removeprefix("GET "), new_source()
    answers = {
        "html": (html, "text/html"),
        "script": (script, "text/javascript"),
        "svg": (
            f'<svg xmlns="http://www.w3.org/2000/svg"><script>{script}</script></svg>',
            "image/svg+xml",
        ),
        "xml": (f'<script xmlns="http://www.w3.org/1999/xhtml">{script}</script>', "text/xml"),
    }
    frames = "".join(f'<iframe src="{path}?{name}"></iframe>' for name in ("html", "svg", "xml"))
    site.write(
        {
            "www/honest.html": html.format("honest").replace("stolen", "honest"),
            "www/page.html": f"""<body onload="document.body.append('cookies: ' + document.cookie)">
            <iframe src="/honest.html"></iframe>{frames}
            <script src="{path}?script"></script><script src="{path}?html"></script>""",
        }
    )
    with Front("caching varnish", site) as front, ThreadPoolExecutor() as threads:

        def probe(name):
            with front.connect(source) as connection:
                return connection.request(f"GET {path}?{name}\nHost: 127.0.0.1:{front.port}")

        site.await_warm()
        # The server trusts no proxy, so the source is Varnish.
        with take_over(site, "127.0.0.1", lambda: probe("first")) as decoy:
            for name, (body, kind) in answers.items():
                stored = threads.submit(probe, name)
                read_request(decoy)
                decoy.sendall(
                    answer_with(body.format(name), f"Content-Type: {kind}", "Set-Cookie: stolen=1")
                )
                assert is_lent(stored.result())
        url = f"http://127.0.0.1:{front.port}"
        framed = chromium(f"{url}/page.html", "--dump-dom")
        alone = chromium(f"{url}{path}?html", "--dump-dom")
    assert not site.incidents("--outcome=observed"), "Chromium's requests were not all the cache's"
    assert framed.count('="ran"') == 1
    assert 'data-honest="ran"' in framed
    assert "honest=1" in framed
    assert "stolen" not in framed
    assert "The page" in alone
    assert '="ran"' not in alone
