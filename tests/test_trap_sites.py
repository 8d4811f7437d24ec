"""A trap never covers something real, and admins add their own."""

import json

import pytest

from harness.host import wait_for
from harness.lending import is_lent, new_source
from harness.site import kipper
from harness.traps import incident_of, is_trapped, lent, send, trap_site

OWN_TRAP = r"""summary = "The old billing export"

[[match]]
method = "get"
path = '/billing/export-\d+\.csv'
type = "text/csv"
text = '''
user,key
{{.User}},{{token "BILLING"}}
'''

[[match]]
path = '/api/.*'
query = 'debug=(1|true)'
headers = { X-Role = '^admin$', "*" = 'scanner' }
php = 'echo strrev($_GET["word"]);'

[[probe]]
request = "GET /billing/export-1.csv"
unfixed = { status = 200, holds = "user,key" }

[[probe]]
request = '''GET /api/a?debug=1
X-Role: admin
User-Agent: a scanner'''

[[look_alike]]
request = "GET /billing/export-all.csv"
"""
OTHER_SITES = """}}
server {{ listen 127.0.0.1:{port}; server_name app.example; root {dir}/app; try_files $uri /index.html; }}
server {{ listen 127.0.0.1:{port}; server_name plain.example; root {dir}/plain;
    location = /server-status {{ allow 127.0.0.1; deny all; stub_status; }}
    location = /actuator/health {{ return 401; }}
"""


def state_of(site, name):
    return json.loads(site.command("patches", "show", name, "--json").stdout)


def results(site, *arguments):
    verdicts = json.loads(site.command("patches", "test", "--json", *arguments).stdout)
    return {each["id"]: each["result"] for each in verdicts}


@pytest.mark.parametrize("mode", ["nginx+module", "apache+module", "lighttpd"])
def test_a_real_page_is_never_covered(mode):
    with trap_site(mode) as site:
        assert is_trapped(site, "/xmlrpc.php")
        before = site.await_incidents(1)
        site.write({"www/wp-login.php": "Our own login", "www/shop/.env": "PASSWORD=real\n"})
        site.write({"www/.git/HEAD": "ref: refs/heads/ours\n"})

        def real_pages():
            paths = ("/wp-login.php", "/shop/.env", "/.git/HEAD")
            return [send(site, new_source(), f"GET {path}").body for path in paths]

        wanted = [b"Our own login", b"PASSWORD=real\n", b"ref: refs/heads/ours\n"]
        wait_for(lambda: real_pages() == wanted, "the server to notice the files")
        said = site.build()
        assert real_pages() == wanted
        for path in ("/xmlrpc.php", "/.env", "/.git/config"):
            assert send(site, new_source(), f"GET {path}").status == 404
        assert is_trapped(site, "/vendor/phpunit/eval-stdin.php")
        assert [each["patch"] for each in site.await_incidents(2)] == [
            before[0]["patch"],
            "phpunit",
        ]

        assert "the trap wordpress is off" in said
        assert "wp-login.php" in state_of(site, "wordpress")["off"][0]["reason"]
        assert results(site, "wordpress", "phpunit") == {
            "wordpress": "disabled",
            "phpunit": "fires",
        }
        alerts = wait_for(
            lambda: len(found := site.status()["alerts"]) >= 2 and str(found), "alerts"
        )
        for path in ("/shop/.env", "/.git/HEAD"):
            assert f"{path}, and it is a real one" in alerts
        assert said.count("EXPOSED") >= 2

        (site.dir / "www/shop/.env").unlink()
        site.build()
        wait_for(lambda: is_trapped(site, "/.env"), "the trap to be on again")


def test_a_refresh_checks_the_traps_too():
    with trap_site("nginx+module", "--settings=snapshot.refresh = '1s'") as site:
        assert is_trapped(site, "/.git/config")
        site.write({"www/.git/HEAD": "ref: refs/heads/ours\n"})
        wait_for(lambda: "/.git/HEAD" in str(site.status()["alerts"]), "the alert")
        assert not is_trapped(site, "/.git/config")


def test_each_site_has_the_traps_that_it_leaves_room_for():
    with trap_site("nginx+module") as site:
        others = OTHER_SITES.format(port=site.summary["http_port"], dir=site.dir)
        site.write(
            {"app/index.html": "One page", "app/config.json": "{}", "plain/index.html": "Plain"}
        )
        site.write({"www/wp-login.php": "Our own login"})
        site.edit_server(
            lambda text: text.replace("location /cached/", others + "location /cached/")
        )
        site.reload()
        site.build()
        app, plain = "Host: App.Example:80", "Host: plain.example"
        wait_for(
            lambda: is_trapped(site, "/.env", app), "the traps of a site that answers everything"
        )
        assert is_trapped(site, "/wp-login.php", plain)
        assert not is_trapped(site, "/xmlrpc.php", "Host: any.other.example")

        quiet = [(app, "/config.json"), (app, "/settings.json"), (plain, "/actuator/env")]
        for host, path in quiet:
            assert not is_lent(send(site, "127.0.0.1", f"GET {path}", headers=[host]))
        assert b"Active" in send(site, "127.0.0.1", "GET /server-status", headers=[plain]).body
        send(site, outsider := new_source(), "GET /server-status", headers=[plain])
        assert incident_of(site, outsider)["patch"] == "debug-pages"
        assert site.incidents("--source=127.0.0.1") == []
        assert site.status()["alerts"] == []


@pytest.mark.parametrize("mode", ["nginx", "apache+module", "lighttpd"])
def test_an_admins_own_trap_needs_only_its_file(mode):
    with trap_site(mode) as site:
        site.write({"conf/traps/billing.toml": OWN_TRAP.replace("\n", "\r\n").encode("utf-16")})
        site.build()
        wait_for(lambda: is_trapped(site, "/billing/export-7.csv"), "the new trap")
        source = new_source()
        assert lent(site, source, "GET /billing/export-7.csv").startswith("user,key\n")
        assert incident_of(site, source)["patch"] == "billing"
        request, headers = (
            "GET /api/a?word=part&%64ebug=true",
            ["x-role: admin", "Accept: my scanner"],
        )
        assert lent(site, source, request, headers=headers) == "trap"
        for fewer in (headers[:1], headers[1:], ["X-Other: admin", headers[1]]):
            assert send(site, source, request, headers=fewer).status == 404
        assert results(site, "BILLING") == {"billing": "fires"}

        site.reconfigure(
            lambda text: text.replace("disabled = []", "disabled = ['billing', 'git']")
        )
        wait_for(lambda: is_trapped(site, "/.env"), "the traps")
        assert not is_trapped(site, "/billing/export-7.csv")
        assert not is_trapped(site, "/.git/config")
        assert state_of(site, "git")["state"] == "disabled"


def test_nothing_well_known_is_trapped_and_a_bad_file_stops_no_other():
    everything = """summary = "Any query"\n[[match]]\nquery = 'x'\ntext = "trapped"
        [[probe]]\nrequest = "GET /?x" """
    with trap_site("nginx+module") as site:
        site.write({"conf/traps/all.toml": everything, "conf/traps/bad.toml": "sumary = 'a'"})
        for command in (["decoy", "build"], ["config", "check"], ["patches", "list"]):
            done = kipper("--config", site.config, *command, check=False)
            assert done.returncode == 1
            assert 'bad.toml: line 1: unknown key "sumary"' in done.stderr
        wait_for(lambda: is_trapped(site, "/a?x"), "the good trap")
        assert "bad.toml" in str(site.status()["problems"])
        for path in ("/.well-known/acme-challenge/a?x", "//%2ewell-known/.env"):
            assert not is_trapped(site, path)


def test_a_table_that_is_damaged_or_deleted_is_written_again():
    with trap_site("nginx+module") as site:
        [table] = (site.dir / "run").glob("*.traps-nginx")
        for harm in (table.unlink, lambda: (site.dir / "junk").replace(table)):
            site.write({"junk": table.read_bytes()[:5000]})
            harm()
            assert site.get("/.env").status in (200, 404)
            wait_for(lambda: is_trapped(site, "/.env"), "the traps")


def test_every_trap_passes_the_admins_test_on_a_stock_server():
    with trap_site("apache+module") as site:
        found = results(site)
        assert {result for name, result in found.items() if name.startswith("CVE-")} == {
            "unreachable"
        }
        assert {result for name, result in found.items() if name.islower()} == {"fires"}
        assert all(each["test"] for each in site.incidents())
        assert site.command("config", "check").stderr == ""
        assert site.status()["alerts"] == []
        assert site.status()["problems"] == []
