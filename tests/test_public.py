"""`public` gives a decoy only the files that the server hands to an anonymous visitor."""

import os
import re
import shutil

import pytest

from harness.host import wait_for
from harness.site import Site

ONE_DECOY = "--settings=decoys.warm = 1"
RULES = {
    "nginx": """
        location /office/ { allow 127.0.0.1; allow ::1; allow 10.0.0.0/8; deny all; }
        location /denied/ { deny all; }
        location /login/ { auth_basic Staff; auth_basic_user_file /dev/null; }""",
    "apache": """
        <Directory /srv/*/www/office>\nRequire local\nRequire ip 10\n</Directory>
        <Directory /srv/*/www/denied>\nRequire all denied\n</Directory>
        <Directory /srv/*/www/login>\nAllowOverride All\n</Directory>""",
    "lighttpd": """
        $HTTP["url"] =~ "^/office/" { $HTTP["remoteip"] != "127.0.0.0/8" { url.access-deny = ("") } }
        $HTTP["url"] =~ "^/(denied|login)/" { url.access-deny = ("") }""",
}


@pytest.mark.parametrize("server", RULES)
def test_what_the_server_keeps_from_an_outsider_stays_out(server):
    names = {f"{folder}/a.txt" for folder in ("open", "office", "denied", "login")}
    with Site(server, ONE_DECOY, "--include", RULES[server]) as site:
        site.write({f"www/{name}": name for name in names})
        site.write({"www/login/.htaccess": "Require all denied"})
        assert site.get("/office/a.txt").status == 200
        site.build()
        assert site.www_in_decoy() & names == {"open/a.txt"}


def test_a_site_on_loopback_stays_out_beside_a_public_one():
    with Site("nginx", ONE_DECOY) as site:
        port = site.summary["http_port"]
        inner = f"server {{ listen 127.0.0.2:{port}; root {site.dir}/www-inner; }}"
        site.write({"www-inner/index.html": "private"})
        site.edit_server(lambda text: text.replace("sendfile on;", inner))
        site.reload()
        site.reconfigure(lambda text: text.replace("/www']", f"/www', '{site.dir}/www-inner']"))
        assert site.get("/", address="127.0.0.2").body == b"private"
        wait_for(
            lambda: "refreshed a snapshot" in (site.dir / "logs/controller.log").read_text(),
            "a crawl",
        )
        assert "not known to be public" in site.build()
        with site.decoy_files() as top:
            assert (top / "www/index.html").exists()
            assert not (top / "www-inner").exists()


def test_a_root_that_is_put_together_is_not_taken_for_its_first_part():
    with Site("lighttpd", ONE_DECOY) as site:
        site.write({"www/shop/pages/index.html": "pages", "www/shop/orders.csv": "private"})
        joined = (
            f'var.site = "shop"\nserver.document-root = "{site.dir}/www/" + var.site + "/pages"'
        )
        site.edit_server(lambda text: re.sub("server.document-root.*", joined, text))
        site.reload()
        site.build()
        assert site.www_in_decoy() == {"shop/pages/index.html"}
        with site.connect() as connection:
            site.enter_decoy(connection)
            assert connection.request("GET /").body == b"pages"


def test_backups_secrets_large_files_and_deleted_ones_stay_out_and_stop_nothing():
    with Site("nginx", ONE_DECOY) as site:
        credential = re.search(r"REAL-SECRET-\w+", (site.dir / "conf/server.conf").read_text())[0]
        kept_out = {
            "backup_2026-db.gz": "private",
            "site.wpress": "private",
            ".env.old": "private",
            "wp-config.php": "<?php define('DB_PASSWORD', 'the-real-password');",
            "wp-config.php.save": "private",
            "settings.txt": "password: the-real-password",
            "notes.txt": f"key={credential}",
            "key.txt": (site.dir / "conf/key.pem").read_text(),
            "video.mp4": "",
        }
        site.write({f"www/up/{name}": text for name, text in kept_out.items()})
        site.write({"www/wp-config.php": kept_out["wp-config.php"], "www/up/a b#é.txt": "public"})
        os.truncate(site.dir / "www/up/video.mp4", 300 << 20)
        said = site.build()
        assert "up/key.txt: it holds a private key" in said
        assert re.search(r"up/settings.txt: it holds the credential of \S+/wp-config.php:1", said)
        assert "up/video.mp4: it is over snapshot.file_mb" in said
        assert "REAL-SECRET" not in said
        assert "wp-config" not in (site.dir / "logs/access.log").read_text()
        site.reconfigure(str)
        assert {name for name in site.www_in_decoy() if "up/" in name} == {"up/a b#é.txt"}

        (site.dir / "www/up/a b#é.txt").unlink()
        site.build()
        assert not {name for name in site.www_in_decoy() if "up/" in name}


def test_no_mode_is_widened():
    with Site("nginx", ONE_DECOY) as site:
        site.write({"www/shut/a.txt": "public"})
        for name, mode in {"www/shut": 0o750, "www/shut/a.txt": 0o640}.items():
            shutil.chown(site.dir / name, group="www-data")
            (site.dir / name).chmod(mode)
        site.build()
        with site.decoy_files() as top:
            modes = [
                (top / name).stat().st_mode & 0o7777 for name in ("www/shut", "www/shut/a.txt")
            ]
        assert modes == [0o750, 0o640]


def test_exclusions_and_new_credentials_take_effect_without_a_crawl():
    names = {"a.zip", "members/a.txt", "drafts/a.txt", "listed.txt", "kept.txt"}
    with Site("nginx", ONE_DECOY, "--settings=snapshot.refresh = '0s'") as site:
        site.write({f"www/{name}": f"the text of {name}" for name in names})
        site.build()
        assert site.www_in_decoy() >= names
        patterns = f"exclude = ['*.zip', '/members', '{site.dir}/www/drafts']"
        site.reconfigure(
            lambda text: text.replace("exclude = []", patterns).replace(
                "values = []", "values = ['text of listed']"
            )
        )
        assert site.www_in_decoy() & names == {"kept.txt"}
        site.build()
        assert site.www_in_decoy() & names == {"kept.txt"}


def test_an_overlay_that_holds_a_credential_is_refused():
    with Site("nginx", ONE_DECOY) as site:
        credential = re.search(r"REAL-SECRET-\w+", (site.dir / "conf/server.conf").read_text())[0]
        site.write({"honey/notes.txt": credential})
        error = site.command("decoy", "build", check=False).stderr
        assert "honey/notes.txt: this file holds the credential of" in error
        assert "REAL-SECRET" not in error
        assert "index.html" in site.www_in_decoy()
        site.kill_controller()
        assert "holds the credential" in site.command("decoy", "build", check=False).stderr
