"""Traps on real sites, under Debian's own servers with the module and under honey-patched ones."""

import html
import json
import re

import pytest

from harness import wordpress
from harness.host import wait_for
from harness.lending import is_lent
from harness.real_site import LOADERS, MODULES, RealSite, admins_commands
from harness.traps import ANSWERED_PHP, assert_tells_it_all, check_then_exploit, incident_of
from harness.wordpress import FORM, HOST, REACHABLE, Author

BLOGS = [("nginx", "stock"), ("nginx", "honey-patched"), ("apache", "stock")]
# These would end the session or change the site.
NOT_TOURED = re.compile(r"action=|_wpnonce|customize\.php|update-core")


@pytest.fixture(scope="module", params=BLOGS, ids="-".join)
def blog(request):
    server, build = request.param
    with RealSite(server, f"{server}-wordpress.sh") as site:
        site.install_kipper(stock=build == "stock")
        site.findings = site.switch_decoys_on()
        yield site


def story_of(site, source):
    return json.loads(site.run(f"kipper incidents show --json {incident_of(site, source)['id']}"))


def php_by(site, source, host, port):
    def run_php(code):
        with site.connect(port, source=source) as connection:
            answer = connection.request(ANSWERED_PHP, code, [host])
        assert is_lent(answer), f"{answer} {site.status()['counts']}"
        return answer.body.decode()

    site.await_warm()
    return run_php


def test_a_logged_in_tour_sets_off_nothing(blog):
    """It sends none of a browser's headers, which would excuse it."""
    author = Author(blog)
    assert author.log_in(wordpress.login_password(blog)).status == 302
    assert author.upload("notes.txt", b"Notes").body == b"Notes"
    queue = [
        "/",
        "/wp-admin/",
        "/wp-admin/post-new.php",
        "/wp-json/",
        "/xmlrpc.php?rsd",
        "/?s=.env",
    ]
    queue += ["/wp-content/plugins/gone/style.css", "/wp-admin/gone.php", "/no-such-post/"]
    for path in queue:
        answer = author.request(f"GET {path}")
        assert not is_lent(answer), path
        links = re.findall(
            r"""(?:href|src)=["']([^"'#\s]+)""", answer.body.decode(errors="replace")
        )
        for link in map(html.unescape, links):
            link = link.removeprefix("https://blog.example")
            link = "/wp-admin/" + link if re.match(r"[\w-]+\.php", link) else link
            if (
                re.match("/[^/]", link)
                and link not in queue
                and not NOT_TOURED.search(link)
                and len(queue) < 250
            ):
                queue.append(link)
    answer = author.request("POST /xmlrpc.php", "<methodCall/>", FORM)
    assert b"<methodResponse>" in answer.body
    assert not is_lent(answer)
    assert len(queue) > 150
    assert sum("/wp-admin/" in path for path in queue) > 30

    with blog.connect() as connection:
        assert is_lent(connection.request("GET /.git/config", headers=[HOST]))
        blog.incident(connection)
    assert [each["patch"] for each in blog.incidents()] == ["git"]
    assert "the trap wordpress is off" in blog.findings
    # Apache's site has three real copies of its settings lying about.
    alerts = {each["text"] for each in blog.status()["alerts"]}
    assert len(alerts) == (3 if blog.server == "apache" else 0)
    assert all("anyone can fetch https://blog.example/wp-config.php" in each for each in alerts)


def test_a_check_and_what_follows_it_are_one_timeline(blog):
    source = blog.new_address()
    check_then_exploit(php_by(blog, source, HOST, 443))
    assert_tells_it_all(lambda: story_of(blog, source))


@pytest.mark.parametrize("build", ["stock", "honey-patched"])
def test_they_are_one_timeline_through_a_pooling_proxy_too(build):
    with RealSite("nginx", "proxied-nginx.sh") as site:
        trust = "set_real_ip_from 198.18.0.2; real_ip_header X-Forwarded-For;"
        (site.root / "etc/nginx/conf.d/trust.conf").write_text(trust)
        site.install_kipper(stock=build == "stock")
        site.switch_decoys_on()
        source, host = site.new_address(), "Host: shop.example"
        check_then_exploit(php_by(site, source, host, 8000))
        assert_tells_it_all(lambda: story_of(site, source))
        with site.connect(8000) as user:
            answer = user.request("GET /basket", headers=[host, "Cookie: the-users-cookie"])
        assert answer.body == b"The application, for the-users-cookie"
        assert [each["proxy_ip"] for each in site.incidents()] == ["198.18.0.2"]


def is_trapped(site):
    with site.connect() as connection:
        answer = connection.request("GET /.env", headers=[HOST])
    return is_lent(answer) and b"DB_PASSWORD=" in answer.body


@pytest.mark.parametrize("server", REACHABLE)
def test_traps_last_through_the_honey_patches_and_debians_update(server):
    with RealSite(server, f"{server}-wordpress.sh") as site:
        site.install_kipper(stock=True)
        site.switch_decoys_on()
        assert is_trapped(site)
        stop, start = (f"systemctl {verb} {site.service}" for verb in ("stop", "start"))
        site.run(f"tar -cf /root/debians.tar -C / usr/sbin/{site.service} {MODULES[server]}")

        # Apache's init script would not know its master once the program is replaced.
        site.run(stop)
        site.put_honey_patched_server()
        steps = admins_commands("Add the honey-patches")
        site.run(steps.replace("sudo kipper-servers install .", start))
        assert "No leak was found" in site.follow("Audit")
        site.follow("Switch decoys on")
        with site.connect() as connection:
            site.enter_decoy(connection, site.patches[REACHABLE[server]]["probes"][0], [HOST])
        site.await_warm()
        assert is_trapped(site)

        site.run(f"{stop}; tar -xf /root/debians.tar -C /; {start}")
        wait_for(lambda: is_trapped(site), "a trap on Debian's server")

        # Debian's packages of modules only reload nginx, as they come and go.
        loader, place = LOADERS[server]
        for source, target, has_traps in ((place, "root", False), ("root", place, True)):
            with site.new_workers():
                site.run(f"mv /{source}/{loader} /{target}/; systemctl reload {site.service}")
            site.await_warm()
            assert is_trapped(site) == has_traps
