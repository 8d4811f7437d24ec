"""Only the configured server's own workers are served."""

import os
import socket
import subprocess

import pytest

from harness.client import Connection
from harness.host import wait_for
from harness.site import Site


@pytest.fixture(scope="module")
def site():
    with Site("nginx") as running:
        yield running


def test_a_script_of_the_servers_user_is_turned_away(site):
    before = site.count("stranger")
    script = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "s.settimeout(10); s.connect(sys.argv[1]); print(s.recv(1))"
    )
    command = ["/usr/bin/python3", "-c", script, site.dir / "run/workers.sock"]
    assert subprocess.check_output(command, user="www-data", group="www-data", cwd="/") == b"b''\n"
    site.await_count("stranger", before + 1)


def test_a_second_copy_of_the_program_is_turned_away(site):
    """It has the right executable, user and library, but not the configured master."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = site.dir / "tmp"
    temporary = "".join(
        f"{kind}_temp_path {folder}/body;"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "own.conf").write_text(
        f"daemon off; pid {folder}/own.pid; events {{}} http {{ access_log off; {temporary}"
        f" server {{ listen 127.0.0.1:{port}; root {site.dir}/www; dav_methods COPY; }} }}"
    )
    environment = {
        "LD_LIBRARY_PATH": f"{site.dir}/lib",
        "HP_SOCKET": f"{site.dir}/run/workers.sock",
        "HP_TIMEOUT_MS": "2000",
    }
    before, probe = site.count("stranger"), site.patches["CVE-2009-3898"]["probes"][0]
    command = [site.dir / "sbin/nginx", "-c", folder / "own.conf"]
    with subprocess.Popen(command, env=environment, user="www-data", group="www-data") as copy:
        try:
            wait_for(lambda: site.count("stranger") > before, "its worker's hello")
            with Connection("127.0.0.1", port) as connection:
                assert connection.probe(probe).status == 400
        finally:
            copy.terminate()
    site.await_count("stranger", before + 2)
    assert site.incidents() == []


def test_a_pid_file_that_others_can_write_proves_nothing(site):
    pid_file = site.dir / "run/server.pid"
    os.chown(pid_file, 33, 33)
    try:
        with site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
    finally:
        os.chown(pid_file, 0, 0)
    with site.connect() as connection:
        site.enter_decoy(connection)
