"""After `kipper init`, with nothing edited, a decoy looks like the real site and holds nothing private."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest

from harness import host, wordpress
from harness.crawl import crawl, same
from harness.real_site import RealSite

IN_ALL = {"office", "unlinked", "backup", "settings", "header"}
IN_BLOGS = IN_ALL | {"archive", "denied", "staff", "password"}
# The server, its script, its front page, a probe that it reaches, and the kinds of private text.
SITES = {
    "nginx-wordpress": ("nginx", "https://blog.example", "CVE-2019-11043", IN_BLOGS | {"loopback"}),
    "apache-wordpress": ("apache", "https://blog.example", "CVE-2021-41773", IN_BLOGS),
    "proxied-nginx": ("nginx", "http://shop.example", None, IN_ALL),
}
RANGE_PROBE = {
    "request": "GET /static/site.css\nRange: bytes=-17208,-9223372036854758792",
    "unfixed": {"status": 206},
}


@pytest.fixture(scope="module", params=SITES)
def site(request):
    server, front, patch, kinds = SITES[request.param]
    with RealSite(server, f"{request.param}.sh", "plant-private.sh") as running:
        running.front, running.kinds, running.is_blog = front, kinds, bool(patch)
        running.host = "Host: " + front.split("/")[-1]
        running.probe = running.patches[patch]["probes"][0] if patch else RANGE_PROBE
        running.install_kipper()
        running.said = running.switch_decoys_on()
        yield running


def connect(site):
    return site.connect(443 if site.is_blog else 80)


def in_production(site, uri):
    with connect(site) as connection:
        return connection.request(f"GET {uri}", headers=[site.host])


def enter_decoy(site, connection):
    return site.enter_decoy(connection, site.probe, [site.host])


def test_a_decoy_answers_as_production_does(site):
    real = crawl(lambda uri: in_production(site, uri), site.front)
    assert len(real) >= (20 if site.is_blog else 6)
    with connect(site) as connection:
        enter_decoy(site, connection)
        false = {
            uri: connection.request(f"GET {uri}", headers=[site.host]) for uri in [*real, "/nope"]
        }
    differing = {
        uri: (real[uri].status, false[uri].status)
        for uri in real
        if not same(real[uri], false[uri])
    }
    print(f"{len(real) - len(differing)} of {len(real)} URLs are the same; not {differing}")
    assert len(differing) <= len(real) * 0.05
    assert (real["/"].status, "/" in differing) == (200, False)
    assert "/staff/" not in differing
    assert false["/nope"].status == 404
    assert same(false["/nope"], in_production(site, "/nope"))


def private_kinds(site, haystacks):
    ending = (site.root / "root/private-ending").read_bytes().strip()
    password = site.is_blog and wordpress.database_password(site)
    found = set()
    for haystack in haystacks:
        found.update(kind.decode() for kind in re.findall(rb"private-(\w+)-" + ending, haystack))
        if password and password in haystack:
            found.add("password")
    return found


def test_a_decoy_receives_nothing_private(site):
    files = (path for path in host.files_under(site.root / "var/www") if not path.is_symlink())
    production = [
        *(path.read_bytes() for path in files if path.is_file()),
        host.memory(site.workers()[0]),
    ]
    assert private_kinds(site, production) == site.kinds
    with connect(site) as connection:
        decoy = enter_decoy(site, connection)
        assert private_kinds(site, site.memory_of(decoy)) == set()
        assert private_kinds(site, site.files_of(decoy)) == set()
        assert any(b"A brochure" in each or b"<svg/>" in each for each in site.files_of(decoy))


def test_the_document_root_looks_like_the_applications(site):
    tokens = [each["value"] for each in json.loads(site.run("kipper honeytokens export --json"))]
    with connect(site) as connection:
        www = site.root / f"proc/{enter_decoy(site, connection)['pid']}/root/var/www"
        settings = www / ("blog/wp-config.php" if site.is_blog else "shop/.env")
        assert re.search(r"DB_PASSWORD\W+(\w+)", settings.read_text())[1] in tokens
        if not site.is_blog:
            return
        assert settings.stat().st_mode & 0o777 == 0o640
        assert {"index.php", "wp-login.php", "wp-admin", "wp-includes"} <= set(
            os.listdir(www / "blog")
        )
        owners = [
            (www / "blog" / folder).stat().st_uid % 65536 for folder in (".", "wp-content/uploads")
        ]
        assert owners == [0, 33]
        assert not (www / "status").exists()


def test_init_lists_no_folder_and_finds_each_back_end(site):
    [server] = tomllib.loads((site.root / "etc/kipper/kipper.toml").read_text())["server"]
    assert "public" not in server
    addresses = [Path(each["address"]).suffix for each in server.get("backend", [])]
    assert (
        addresses == {"apache": [], "nginx": [".sock" if site.is_blog else ".1:3000"]}[site.server]
    )
    assert ("on 127.0.0.1:8080" in site.said) == ("loopback" in site.kinds)
    # On site A, a stream's server is no site.
    assert (
        site.said.count("\n  site ")
        == {"nginx": 4 if site.is_blog else 1, "apache": 2}[site.server]
    )
    assert "NOT UNDERSTOOD" not in site.said


def test_the_audit_proves_something_and_fits_on_two_screens(site):
    said = site.run("kipper audit")
    print(said)
    assert "No leak was found" in said
    assert re.search(r"marker .* yes +no", said)
    assert int(re.search(r"(\d+) files held against", said)[1]) >= 6
    assert int(re.search(r"Disclosed by design: (\d+)", said)[1]) < 100
    assert len(said.splitlines()) < 80


def test_listing_the_whole_document_root_as_public_gives_away_no_guarded_file(site):
    root = "/var/www/" + ("blog" if site.is_blog else "shop")
    # WordPress's own folders have thousands of files, which show nothing more.
    site.run(f"""
        sed -i 's|^exclude = .*|public = ["{root}"]\\nexclude = ["/wp-admin", "/wp-includes", "themes", "plugins"]|' /etc/kipper/kipper.toml
        sed -i '1i node = "renamed"\\nsnapshot.refresh = "0s"' /etc/kipper/kipper.toml
        systemctl reload kipper""")
    host.wait_for(lambda: "renamed" in site.run("kipper status || true"), "the new settings")
    site.run("kipper decoy build")
    with connect(site) as connection:
        decoy = enter_decoy(site, connection)
        # Anyone who knows its name can fetch the one that is left.
        assert private_kinds(site, site.files_of(decoy)) == {"unlinked"}
        copies = (site.root / f"proc/{decoy['pid']}/root{root}").glob("wp-config.php?*")
        assert not list(copies)
