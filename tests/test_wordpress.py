"""WordPress on nginx and on Apache, set up by the admins' page alone, with default settings.

The tests of one site share it, as the days of one server do.
"""

import base64
import contextlib
import re
import subprocess
import tomllib

import pytest

from harness import host, wordpress
from harness.client import request_bytes
from harness.leaks import Search, key_values, load_key
from harness.real_site import ADDRESS, RealSite
from harness.wordpress import HOST, REACHABLE, Author

UPLOAD = b"A line of an uploaded file\n" * 20_000


def load_test(site, path, requests):
    command = ["ab", "-qk", "-c", "4", "-n", str(requests), "-H", HOST, f"https://{ADDRESS}{path}"]
    with site.network():
        report = subprocess.check_output(command, text=True, timeout=300 * host.SLOWDOWN)
    return dict(
        re.findall(r"(Complete requests|Failed requests|Non-2xx responses): +(\d+)", report)
    )


def ordinary_day(site):
    """What visitors and an author see, less whatever changes with the time."""
    author, password = Author(site), wordpress.login_password(site)
    staff = "Authorization: Basic " + base64.b64encode(f"staff:{password}".encode()).decode()
    staff_port, staff_host = (80, "Host: team.example") if site.server == "nginx" else (443, HOST)

    def visit(path, *headers, **how):
        with site.connect(**how) as connection:
            return connection.request(f"GET {path}", headers=headers)

    style = "/wp-includes/css/dashicons.css"
    pages = {
        "plain HTTP": visit("/", HOST, port=80),
        "post": visit("/hello-world/", HOST, http2=site.server == "nginx"),
        "style": visit(style, HOST, "Accept-Encoding: gzip"),
        "staff, as a stranger": visit("/staff/", staff_host, port=staff_port),
        "staff": visit("/staff/", staff_host, staff, port=staff_port),
        "dashboard, as a stranger": author.request("GET /wp-admin/"),
        "wrong password": author.log_in("wrong"),
        "login": author.log_in(password),
        "profile": author.request("GET /wp-admin/profile.php"),
        "upload": author.upload("notes.txt", UPLOAD),
    }
    return {
        "statuses": {name: answer.status for name, answer in pages.items()},
        "headers": {name: sorted(dict(answer.headers)) for name, answer in pages.items()},
        "bodies": {name: pages[name].body for name in ("post", "style", "staff", "upload")},
        "ab": [load_test(site, style, 500), load_test(site, "/hello-world/", 30)],
    }


def enter_decoy(site, connection, *headers):
    probe = site.patches[REACHABLE[site.server]]["probes"][0]
    return site.enter_decoy(connection, probe, [HOST, *headers])


def assert_first_probe_is_moved(site):
    with site.connect() as connection:
        enter_decoy(site, connection)


@pytest.fixture(scope="module", params=REACHABLE)
def blog(request):
    with RealSite(request.param, f"{request.param}-wordpress.sh") as site:
        site.on_stock = ordinary_day(site)
        site.install_kipper()
        steps = ("Set up", "Observe", "Audit", "Switch decoys on")
        site.said = {step: site.follow(step) for step in steps}
        yield site


def test_the_first_probe_is_answered_by_a_decoy(blog):
    assert_first_probe_is_moved(blog)
    settings = tomllib.loads((blog.root / "etc/kipper/kipper.toml").read_text())
    assert "accept_modules" not in settings["server"][0]
    assert "modules that keep connections from moving" not in blog.said["Set up"]
    assert "No leak was found" in blog.said["Audit"]


def test_the_admins_own_probes_reach_a_decoy(blog):
    said = blog.follow("Try it")
    assert re.search(r" decoy +probe,test", said)
    assert "persona" not in said + "".join(blog.said.values())
    patch = REACHABLE[blog.server]
    assert re.search(rf"{patch} .* fires +https://blog.example ", said)
    assert "testing http://team.example" in said or blog.server == "apache"
    assert "no probe fired" not in said
    assert "None" not in said
    for advised in re.findall(r"`(kipper patches test .*?)`", said):
        blog.run(advised.replace("PATH", "wp-content/"))


def test_one_site_is_tested_by_its_url_and_status_names_each(blog):
    said = blog.run(
        f"kipper patches test --host HTTPS://Blog.Example:443/ {REACHABLE[blog.server]}"
    )
    assert "a decoy gave the unfixed answer" in said
    assert said.count("testing ") == 1
    blog.await_warm()
    verdicts = {each["site"]: each for each in blog.status()["sites"]}
    assert {"https://blog.example", "http://blog.example"} <= set(verdicts)
    assert re.match(r"through \d+ traps and up to \d+", verdicts["https://blog.example"]["why"])


def test_users_are_served_as_on_stock(blog):
    incidents = blog.incidents()
    day = ordinary_day(blog)
    assert day == blog.on_stock
    assert list(day["statuses"].values()) == [301, 200, 200, 401, 200, 302, 200, 302, 200, 200]
    assert day["bodies"]["upload"] == UPLOAD
    assert day["ab"] == [{"Complete requests": n, "Failed requests": "0"} for n in ("500", "30")]
    assert [each["id"] for each in blog.incidents()] == [each["id"] for each in incidents]


def test_a_decoy_answers_after_a_controller_reload(blog):
    """The controller starts anew only if a setting has changed."""
    blog.run("sed -i '1i node = \"renamed\"' /etc/kipper/kipper.toml; systemctl reload kipper")
    host.wait_for(lambda: "renamed" in blog.run("kipper status || true"), "the new settings")
    assert_first_probe_is_moved(blog)


def test_a_decoy_answers_after_a_server_reload(blog):
    with blog.new_workers():
        blog.run(f"systemctl reload {blog.service}")
    assert_first_probe_is_moved(blog)


def test_a_decoy_answers_after_log_rotation(blog):
    def old_logs_are_closed():
        files = [file for each in blog.open_files().values() for file in each]
        return files and not any(file.endswith("access.log.1") for file in files)

    with blog.connect() as connection:
        assert connection.request("GET /readme.html", headers=[HOST]).status == 200
    blog.run(f"logrotate --force /etc/logrotate.d/{blog.service}")
    assert "/readme.html" in blog.run(f"cat /var/log/{blog.service}/access.log.1")
    host.wait_for(old_logs_are_closed, "the logs to be reopened")
    with blog.connect() as connection:
        enter_decoy(blog, connection)
        assert connection.request("GET /no-such-file.php", headers=[HOST]).status in (403, 404)


def test_a_decoy_answers_after_a_certificate_renewal_and_has_neither_key(blog):
    with blog.connect() as connection:
        old_certificate = connection.socket.getpeercert(binary_form=True)
    with blog.new_workers():
        blog.run(f"/setup/issue-certificate.sh; systemctl reload {blog.service}")
    files = (blog.root / "etc/letsencrypt/archive/blog.example").glob("privkey*")
    keys = Search((file.name, value) for file in files for _, value in key_values(load_key(file)))
    with blog.connect() as connection:
        assert connection.socket.getpeercert(binary_form=True) != old_certificate
        assert "privkey2.pem" in keys.within(host.memory(blog.worker_of(connection)))
        assert keys.within(*blog.memory_of(enter_decoy(blog, connection))) == set()


def connect_beside(site, author, connections):
    """Connects until the server picks a worker whose memory holds the author's cookie."""

    def connection_to_such_a_worker():
        assert author.request("GET /wp-admin/profile.php").status == 200
        if site.server == "nginx":
            # Its workers serve many at once, and hold on to a request that is unfinished.
            unfinished = request_bytes("GET /wp-admin/", headers=author.headers())[:-2]
            connections.enter_context(site.connect()).send(unfinished)
        # Prefork's workers take turns, so the very next connection never meets the author's.
        for _ in site.workers():
            connection = connections.enter_context(site.connect())
            if author.session_token() in host.memory(site.worker_of(connection)):
                return connection
            connection.close()

    return host.wait_for(connection_to_such_a_worker, "a worker with the cookie")


def test_the_database_password_and_a_users_cookie_are_in_no_decoy(blog):
    author = Author(blog)
    author.log_in(wordpress.login_password(blog))
    search = Search(
        [
            ("password", wordpress.database_password(blog)),
            ("cookie", author.session_token()),
            ("the attacker's request", b"the-attackers-own-header"),
            ("a decoy's file", b"root:x:0:0:root:/root"),
        ]
    )
    with contextlib.ExitStack() as connections:
        connection = connect_beside(blog, author, connections)
        # On Apache, PHP reads the password for this very connection. Behind nginx, PHP-FPM does.
        assert connection.request("GET /hello-world/", headers=[HOST]).status == 200
        production = [blog.worker_of(connection), *blog.processes("php-fpm")]
        assert "password" in search.within(*map(host.memory, production))
        decoy = enter_decoy(blog, connection, "X-Mark: the-attackers-own-header")
        in_memory = search.within(*blog.memory_of(decoy))
        assert in_memory - {"a decoy's file"} == {"the attacker's request"}
        assert set().union(*map(search.within, blog.files_of(decoy))) == {"a decoy's file"}
