"""A decoy knows the server's logs by the descriptors that they had at the seal."""

import contextlib

import pytest

from harness.client import TLS13
from harness.host import wait_for
from harness.site import Site


@pytest.mark.parametrize("tls", [None, TLS13], ids=["plain", "tls"])
@pytest.mark.parametrize("mode", ["nginx+one-worker", "lighttpd"])
def test_no_client_takes_a_reopened_logs_number(mode, tls):
    """The decoy would write its log lines to that client."""
    with Site(mode) as site, contextlib.ExitStack() as connections:
        for _ in range(3):
            assert connections.enter_context(site.connect()).request("GET /index.html").status
        site.rotate_logs()

        attackers = [connections.enter_context(site.connect(tls)) for _ in range(4)]
        for attacker in attackers:
            site.enter_decoy(attacker)
            # Enough to fill either server's log buffer, and to write to the error log.
            for _ in range(20):
                assert attacker.request(f"GET /missing?{'x' * 4000}").status == 404

        site.get("/index.html?after-rotation")
        log = site.dir / "logs/access.log"
        wait_for(lambda: "after-rotation" in log.read_text(), "production to log to the new file")
