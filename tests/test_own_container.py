"""A server in an LXC container of its own, with the controller and the decoys on the host."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import host
from harness.client import TLS13
from harness.network import inside
from harness.site import SERVERS, Site

COMMANDS = {
    "nginx": "nginx -g 'daemon off;' -c",
    "apache": "apache2 -DFOREGROUND -f",
    "lighttpd": "lighttpd -D -m {site.dir}/modules -f",
}
# A credential that only the container's copy of the configuration has.
SECRET = "REAL-SECRET-of-the-container-7f3a9c"


@contextlib.contextmanager
def container(site):
    """The host's files, read-only, under a /run of its own that has the configuration and pid file."""
    folder = site.dir / "lxc/web"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config").write_text(f"""
        lxc.include = /usr/share/lxc/config/common.conf
        lxc.tty.max = 0
        lxc.rootfs.path = dir:/
        lxc.rootfs.options = ro
        lxc.net.0.type = empty
        lxc.net.0.flags = up
        lxc.apparmor.profile = unconfined
        lxc.mount.entry = tmpfs run tmpfs mode=755
        lxc.mount.entry = tmpfs tmp tmpfs mode=1777
        lxc.mount.entry = {site.dir} {site.dir.relative_to("/")} none bind
        lxc.environment = LD_LIBRARY_PATH={site.dir}/lib
        lxc.environment = HP_SOCKET={site.dir}/run/workers.sock
        lxc.environment = HP_TIMEOUT_MS={site.environment["HP_TIMEOUT_MS"]}
    """)
    # The loop uses up the first process ids, as a system that boots does.
    script = f"""
        for _ in $(seq 30); do /bin/true; done
        sed -E 's|[^ "]*run/server.pid|/run/web.pid|; s|REAL-SECRET-[A-Z0-9]+|{SECRET}|' \\
            {site.dir}/conf/server.conf >/run/web.conf
        {site.dir}/sbin/{COMMANDS[site.server].format(site=site)} /run/web.conf &
        wait"""
    name = ["--lxcpath", folder.parent, "--name", "web"]

    def answering():
        assert monitor.poll() is None, "the container has ended"
        pid = subprocess.run(
            ["lxc-info", "-Hp", *name], capture_output=True, text=True
        ).stdout.strip()
        with contextlib.suppress(OSError), inside(f"/proc/{pid or 0}/ns/net"):
            return site.get("/index.html").status == 200 and int(pid)

    command = ["lxc-start", "--foreground", *name, "--", "/bin/sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as monitor:
        try:
            yield host.wait_for(answering, "the server in its container")
        finally:
            subprocess.run(["lxc-stop", "--kill", *name], check=False)


@pytest.mark.parametrize("server", SERVERS)
def test_a_server_in_a_container_hands_off(server):
    with Site(server, "--address=127.0.0.1", "--settings=decoys.warm = 1") as site:
        os.kill(site.server_pid, signal.SIGTERM)
        host.wait_for(lambda: not host.running(site.server_pid), "the host's server to stop")

        def into_container(text):
            text = text.replace(f"{site.dir}/run/server.pid", "/run/web.pid")
            return text.replace(
                f"'{site.dir}/conf/server.conf'",
                f"'/run/web.conf'\ncontainer = '{site.dir}/lxc/web'",
            )

        for restarted in (False, True):
            with container(site) as init:
                if not restarted:
                    site.reconfigure(into_container)
                assert not Path("/run/web.pid").exists()
                with inside(f"/proc/{init}/ns/net"):
                    connection = site.connect(TLS13)
                with connection:
                    site.enter_decoy(connection)
                    assert SECRET.encode() not in host.memory(site.decoy(connection)["pid"])
                assert SECRET.encode() in host.memory(host.children(init)[0])
