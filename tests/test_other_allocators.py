"""A server that starts as stock with another malloc starts as ours, without honey-patches."""

import pytest

from harness.debian import ON_DEBIAN_12, unpacked
from harness.host import wait_for
from harness.site import SERVERS, Site

TCMALLOC = "libtcmalloc-minimal4" if ON_DEBIAN_12 else "libtcmalloc-minimal4t64"
LIBRARIES = {"libjemalloc2": "libjemalloc.so.2", TCMALLOC: "libtcmalloc_minimal.so.4"}


@pytest.mark.parametrize("package", LIBRARIES)
@pytest.mark.parametrize("server", SERVERS)
def test_it_serves_and_says_why_honey_patches_are_off(server, package):
    [library] = unpacked(package)[0].glob(f"usr/lib/*/{LIBRARIES[package]}")
    with Site(server) as site:
        with site.restarted_server(LD_PRELOAD=str(library)), site.connect() as connection:
            assert connection.request("GET /app/x").status == 200
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
            assert site.incident(connection)["outcome"] == "refused"
            wait_for(
                lambda: "another malloc" in site.command("status", check=False).stdout, "status"
            )
        log = (site.dir / "logs/error.log").read_text()
        assert "honey-patches are off: another malloc" in log
