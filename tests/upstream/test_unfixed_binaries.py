"""A decoy answers as a really unfixed Debian build does. Run with `make test-upstream`."""

import contextlib
import os
import re
import socket
import subprocess

from harness.client import Connection
from harness.host import wait_for
from harness.site import TOP, Site

FLAWS = ["CVE-2026-27654", "CVE-2026-42945"]
VERSION = "1.18.0"


@contextlib.contextmanager
def unfixed_nginx(site):
    """Runs it on the site's own configuration, with a port of its own. Yields that."""
    script = TOP / "scripts/unfixed-nginx.sh"
    root = subprocess.check_output([script], text=True, timeout=600).strip()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    text = (site.dir / "conf/server.conf").read_text()
    text = re.sub(r"listen .*", "", text).replace("server {", f"server {{ listen 127.0.0.1:{port};")
    config = site.dir / "conf/unfixed.conf"
    config.write_text(text.replace("server.pid", "unfixed.pid"))
    libraries = f"{root}/usr/lib/x86_64-linux-gnu:{root}/lib/x86_64-linux-gnu"
    command = [f"{root}/usr/sbin/nginx", "-c", config, "-g", "daemon off;"]
    with subprocess.Popen(command, env={**os.environ, "LD_LIBRARY_PATH": libraries}) as server:
        try:
            wait_for((site.dir / "run/unfixed.pid").exists, "the unfixed nginx")
            yield port
        finally:
            server.terminate()


def test_nginx_decoys_answer_as_bullseyes_build_does():
    def comparable(connection, probe):
        with connection:
            return re.sub(rb"Date: .*", b"", connection.raw_answer(probe))

    with Site("nginx", "--persona", VERSION) as site, unfixed_nginx(site) as port:
        for probe in (probe for name in FLAWS for probe in site.patches[name]["probes"]):
            site.await_warm()
            decoys = comparable(site.connect(), probe)
            assert decoys == comparable(Connection("127.0.0.1", port), probe), probe
            assert decoys.startswith(b"HTTP/1.1 %d" % probe["unfixed"]["status"])
