"""What a configuration or a secrets file holds does not reach a decoy's memory."""

import os
import re
import signal

import pytest

from harness import host
from harness.leaks import received_by_decoy
from harness.site import Site

# Each "hidden" word has neither a telling name nor a random look.
INCLUDES = {
    "nginx": """location /any/ {
        proxy_set_header X-Origin-Auth "hidden-origin"; proxy_set_header X-One /hidden-slash;
        proxy_set_header X-Two ".hidden-dot-${host}hidden-after"; fastcgi_param ANY hidden-param;
        set $any hidden-set; add_header X-Any hidden-added; if ($http_x_any != hidden-if) { return 403; }
        # proxy_set_header X-Old hidden-comment;
    }
    location /hook-Zx9Qk2Lm7Pw4Rt8Vb3N { }""",
    "apache": """Define DB hidden-defined
        SetEnv DB_PASSWORD ${DB}
        Define UNUSED hidden-unused
        SetEnv ANY hidden-con\\\ntinued
        SetEnv QUOTED "say \\"hidden-quoted\\""
        RequestHeader set X-One /hidden-slash
        LoadModule macro_module modules/mod_macro.so
        <Macro Shop $realm>\n<Location /a>\nAuthName $realm\nSetEnv ANY hidden-body\n</Location>\n</Macro>
        Use Shop hidden-argument
        <Macro Never>\nSetEnv ANY hidden-never\n</Macro>
        <IfDefine NO>\nSetEnv ANY hidden-off\n</IfDefine>
        # SetEnv OLD hidden-comment
        <Location /hook-Zx9Qk2Lm7Pw4Rt8Vb3N>\n</Location>""",
    "lighttpd": """var.part = "hidden-variable"
        setenv.add-request-header = ("X-One" => "/hidden-slash", "X-Two" => var.part + "-hidden-joined")
        include_shell "echo 'setenv.add-environment = (\\"ANY\\" => \\"hid''den-shell\\")'"
        $REQUEST_HEADER["X-Any"] == "hidden-if" { url.access-deny = ("") }
        else $REQUEST_HEADER["X-Any"] == "a\\"hidden-quote" { url.access-deny = ("") }
        # setenv.add-environment = ("OLD" => "hidden-comment")
        $HTTP["url"] == "/hook-Zx9Qk2Lm7Pw4Rt8Vb3N" { url.access-deny = ("") }""",
}
HIDDEN = re.compile(rb"hidden-[a-z]+|Zx9Qk2Lm7Pw4Rt8Vb3N")
LEAST_IN_PRODUCTION = {"nginx": 9, "apache": 7, "lighttpd": 5}


def hidden_in_decoy(site, images):
    with site.connect() as connection:
        return set(HIDDEN.findall(b"".join(received_by_decoy(site, connection, images))))


def hidden_in_production(site):
    return set(HIDDEN.findall(host.memory(site.server_pid)))


@pytest.mark.parametrize("server", INCLUDES)
def test_a_literal_is_replaced_whatever_its_name(server, tmp_path):
    with Site(server, "--keep-images", tmp_path, "--settings=decoys.warm = 1") as site:
        site.config.write_text(
            site.config.read_text().replace("accept_modules = []", "accept_modules = ['mod_macro']")
        )
        os.kill(site.controller_pid, signal.SIGHUP)
        host.wait_for(
            lambda: (site.dir / "logs/controller.log").read_text().count("INFO ready") == 2,
            "the new settings",
        )
        marker = "location /r/ {" if server == "nginx" else "\n\n"
        site.edit_server(
            lambda text: f"\n{INCLUDES[server]}\n{marker}".join(text.rsplit(marker, 1))
        )
        site.reload()
        assert len(hidden_in_production(site)) >= LEAST_IN_PRODUCTION[server]
        assert hidden_in_decoy(site, tmp_path) == set()
        assert "No leak was found" in site.command("audit").stdout


def test_each_key_of_a_large_map_is_replaced_in_the_case_that_nginx_keeps(tmp_path):
    entries = "".join(f"Hidden-Key{number:05} hidden-partner;\n" for number in range(20_000))
    table = f"map_hash_max_size 65536; map $http_x_partner $known {{\n{entries}}}\n"
    with Site("nginx", "--keep-images", tmp_path, "--settings=decoys.warm = 1") as site:
        site.edit_server(lambda text: text.replace("sendfile on;", table))
        site.reload()
        assert hidden_in_production(site) == {b"hidden-key", b"hidden-partner"}
        assert hidden_in_decoy(site, tmp_path) == set()


def test_secrets_files_as_people_write_them(tmp_path):
    files = {
        "a.env": b"A=hidden-comment # why\nB=hidden-equals=sign\n",
        "a.properties": b"db.password=hidden-dotted\n",
        "a.yaml": b"A: hidden-colon\n",
        "quoted": b'"hidden-quoted"\n',
        "windows": "A=hidden-wide\r\n".encode("utf-16"),
        "wp-config.php": b"<?php\ndefine( 'DB_PASSWORD', 'hidden-php' );\n",
    }
    values = ["comment", "equals=sign", "dotted", "colon", "quoted", "wide", "php"]
    # A realm is no literal, so only the files can get these replaced.
    realms = "".join(
        f"location /{n}/ {{ auth_basic hidden-{value}; }}" for n, value in enumerate(values)
    )
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    listed = f"--settings=secrets.files = {[str(tmp_path / name) for name in files]}"
    with Site("nginx", "--keep-images", tmp_path / "images", "--include", realms, listed) as site:
        assert len(hidden_in_production(site)) == len(values)
        assert hidden_in_decoy(site, tmp_path / "images") == set()


def test_the_configuration_is_read_once_for_each_generation():
    def readings():
        host.wait_for(lambda: site.status()["workers"] == 8, "the workers")
        return len((site.dir / "logs/read").read_text())

    with Site("lighttpd+workers", "--settings=decoys.warm = 1") as site:
        count = f'include_shell "printf x >>{site.dir}/logs/read"\n'
        site.edit_server(lambda text: text.replace("max-worker = 2", "max-worker = 8") + count)
        with site.restarted_server():
            # The server's own reading, and the controller's.
            assert readings() == 2
            for worker in site.workers()[:3]:
                os.kill(worker, signal.SIGKILL)
                host.wait_for(lambda worker=worker: not host.running(worker), "the worker to end")
            with site.connect() as connection:
                site.enter_decoy(connection)
            assert readings() == 2
            site.reconfigure(str)
            assert readings() == 3


def test_nginx_can_check_its_configuration_though_the_controller_cannot_write_its_logs(tmp_path):
    """As under the service's ProtectSystem."""
    with Site("nginx", "--settings=decoys.warm = 1") as site:
        wrapper = tmp_path / "read-only"
        logs = site.dir / "logs"
        wrapper.write_text(
            f"""#!/bin/sh
            exec unshare -m sh -ec 'mount -o bind,ro {logs} {logs}; exec "$@"' sh {site.program} "$@" """
        )
        wrapper.chmod(0o755)
        site.program = wrapper
        site.reconfigure(str)
        assert not os.access(f"/proc/{site.controller_pid}/root{logs}", os.W_OK)
        with site.connect() as connection:
            site.enter_decoy(connection)


def test_a_probe_right_after_a_reload_with_a_large_map_reaches_a_decoy():
    moves = "".join(f"/old/article-{number} /articles/{number}/;\n" for number in range(200_000))
    table = "map_hash_max_size 524288; map_hash_bucket_size 256; map $uri $new { include moves; }"
    with Site("nginx", "--settings=decoys.warm = 1", timeout_ms=10_000) as site:
        site.write({"conf/moves": moves})
        site.edit_server(
            lambda text: text.replace("sendfile on;", table).replace("processes 2", "processes 8")
        )
        site.reload()
        with site.connect() as connection:
            site.enter_decoy(connection)
        host.wait_for(lambda: site.status()["workers"] == 8, "the workers")
        assert site.count("failed") == 0
