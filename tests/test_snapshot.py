"""The crawl that gives a decoy its content."""

import contextlib
import http.server
import re
import socket
import subprocess
import threading

import pytest

from harness.host import wait_for
from harness.site import SERVERS, Site

FAILING = "failing"


@contextlib.contextmanager
def linked_site(server, *flags):
    """A demo site without `public`, so that only links count."""
    with Site(server, "--settings=decoys.warm = 1\nsnapshot.refresh = '0s'", *flags) as site:
        site.reconfigure(lambda text: re.sub(r"public = .*", "", text))
        yield site


def links(*urls):
    return "".join(f'<a href="{url}">link</a>' for url in urls)


class Application(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers))
        status, body = self.server.pages.get(self.path, (404, f"There is no {self.path}"))
        self.send_response(500 if FAILING in self.server.pages else status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", "session=private")
        if status == 301:
            self.send_header("Location", "/shop/moved-here")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def application():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Application) as server:
        server.requests, server.pages = [], {}
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("server", SERVERS)
def test_a_decoy_answers_each_linked_url_as_production_did_and_has_nothing_else(server):
    dynamic = ["/app/basket?page=2", "/fcgi/basket"] + ["/cgi-bin/hours.cgi"] * (server != "nginx")
    with linked_site(server) as site:
        site.write(
            {
                "www/index.html": links("docs/", "style.css", *dynamic) + "<!-- /draft.html -->",
                "www/docs/index.html": '<img src="../logo.png">',
                "www/logo.png": bytes(range(256)),
                "www/style.css": "a { color: red }",
                "www/draft.html": "private",
                "cgi-bin/hours.cgi": "#!/bin/sh\n# private\nprintf 'Content-Type: text/plain\\n\\nOpen'",
            }
        )
        (site.dir / "cgi-bin/hours.cgi").chmod(0o755)
        assert re.search(rf"{server}: \d+ answers and", site.build())
        assert site.www_in_decoy() - {"index.php"} == {
            "index.html",
            "docs/index.html",
            "logo.png",
            "style.css",
        }
        with site.connect() as connection:
            site.enter_decoy(connection)
            for uri in ["/", "/docs/", "/logo.png", *dynamic, "/nope"]:
                real, false = site.get(uri), connection.request(f"GET {uri}")
                assert (false.status, false.body) == (real.status, real.body), uri
                assert real.status == (404 if uri == "/nope" else 200)


def test_the_crawl_is_an_anonymous_outsiders_and_stays_on_the_servers_listeners(application):
    port = application.server_port
    location = f"location /shop/ {{ proxy_pass http://127.0.0.1:{port}/; proxy_set_header X-From $remote_addr; }}"
    with (
        linked_site("nginx", "--include", location) as site,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        elsewhere = f"127.0.0.1:{other.getsockname()[1]}"
        probe = "/index.php/PHP%0Ainfo.php?" + "Q" * 1760
        form = '<form method="post" action="/shop/delete"></form>'
        application.pages = {
            "/": (
                200,
                links("old", f"http://{elsewhere}/", f"http://127.0.0.1:{port}/direct", probe)
                + form,
            ),
            "/old": (301, "Moved"),
            "/moved-here": (200, "Here"),
        }
        site.write({"www/index.html": links("/shop/")})
        site.build()

        assert [(method, path) for method, path, _ in application.requests] == [
            ("GET", path) for path in application.pages
        ]
        assert {(each["Cookie"], each["X-From"]) for *_, each in application.requests} == {
            (None, "203.0.113.253")
        }
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
        assert [each["outcome"] for each in site.await_incidents(1)] == ["observed"]
        assert "203.0.113" not in subprocess.check_output(
            ["ip", "route", "show", "table", "local"], text=True
        )

        site.reconfigure(
            lambda text: (
                f"{text}\n[[server.backend]]\naddress = '127.0.0.1:{port}'\nprotocol = 'http'"
            )
        )
        with site.connect() as connection:
            site.enter_decoy(connection)
            moved = connection.request("GET /shop/old")
            assert (moved.status, "Set-Cookie" in dict(moved.headers)) == (301, False)
            assert dict(moved.headers)["Location"].endswith("/shop/moved-here")
            assert connection.request("GET /shop/moved-here?unknown").body == b"Here"


def test_a_generated_credential_in_a_page_becomes_its_honeytoken():
    credential = "Zx9Qk2Lm7Pw4Rt8Vb3N"
    with linked_site("nginx", "--include", f"set $maps {credential};") as site:
        site.write({"www/index.html": f"key: {credential}"})
        site.build()
        with site.decoy_files() as top:
            token = (top / "www/index.html").read_text().removeprefix("key: ")
        assert f"\n{token},nginx," in site.command("honeytokens", "export").stdout
        assert "No leak was found" in site.command("audit").stdout


def test_a_failed_or_oversized_build_keeps_the_last_good_one(application):
    def build_with(limit):
        site.config.write_text(
            re.sub(rf"\n{limit.split()[0]} = .*(?=[^\[]*\[evidence)", f"\n{limit}", settings)
        )
        return site.command("decoy", "build", check=False)

    location = f"location = / {{ proxy_pass http://127.0.0.1:{application.server_port}; }}"
    with linked_site("nginx", "--include", location, "--settings=snapshot.per_second=100") as site:
        settings = site.config.read_text()
        application.pages = {"/": (200, links("/old.txt"))}
        site.write({"www/old.txt": "old", **{f"www/{n}.txt": str(n) * 50_000 for n in range(150)}})
        site.build()

        application.pages = {"/": (200, links(*(f"/{n}.txt" for n in range(150))))}
        for limit in ("pages = 10", "total_mb = 1", "time = '1s'"):
            done = build_with(limit)
            assert (done.returncode, f"reached snapshot.{limit.split()[0]}" in done.stderr) == (
                1,
                True,
            )
        application.pages[FAILING] = True
        assert "pages that worked before now fail" in build_with("pages = 1000").stderr
        assert site.www_in_decoy() - {"index.html", "index.php"} == {"old.txt"}

        del application.pages[FAILING]
        assert " so far\n" in build_with("per_second = 50").stderr
        assert len(site.www_in_decoy() - {"index.html", "index.php"}) == 150


def test_a_site_that_was_never_small_enough_gets_its_first_pages():
    with linked_site("lighttpd") as site:
        site.write(
            {
                "www/index.html": links("0.html"),
                **{f"www/{n}.html": links(f"{n + 1}.html") for n in range(50)},
            }
        )
        (site.dir / "state/snapshots/lighttpd/index.json").write_text("damaged")
        site.reconfigure(lambda text: text.replace("pages = 20000", "pages = 8"))
        assert site.www_in_decoy() == set()
        assert "STOPPED at snapshot.pages, 8" in site.build()
        assert site.www_in_decoy() == {"index.html", "0.html", "1.html", "2.html"}


def test_the_controller_refreshes_the_snapshot_and_tells_when_it_cannot():
    with Site("nginx", "--settings=decoys.warm = 1\nsnapshot.refresh = '2s'") as site:
        site.write({"www/new.txt": "new"})
        wait_for(lambda: "new.txt" in site.www_in_decoy(), "the new file")
        assert site.status()["pools"][0]["snapshot"]
        site.edit_server(lambda text: text + "no such directive;")
        [alert] = wait_for(lambda: site.status()["alerts"], "the alert")
        assert "no new snapshot of nginx" in str(alert)
        assert "new.txt" in site.www_in_decoy()


@pytest.mark.parametrize("server", SERVERS)
def test_a_listener_that_expects_a_balancer_is_crawled(server):
    with Site(f"{server}+proxy-protocol", "--settings=mode = 'observe'") as site:
        only_tls = f"listeners = ['127.0.0.1:{site.summary['https_port']}']"
        site.config.write_text(re.sub("listeners = .*", only_tls, site.config.read_text()))
        assert re.search(r"[1-9]\d* answers", site.build())
