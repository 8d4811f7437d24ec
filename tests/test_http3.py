"""HTTP/3 cannot move. Debian 13's nginx has it, and Debian 12's does not."""

import socket
import subprocess

import pytest

from harness.host import wait_for
from harness.site import Site, nginx_has

if nginx_has("http_v3_module"):

    @pytest.mark.parametrize("lend", [False, True])
    def test_http3_is_lent_or_gets_the_fixed_answer_and_a_reason(lend):
        with socket.socket(type=socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            address = "{}:{}".format(*free.getsockname())
        with Site("nginx+one-worker", f"--include=listen {address} quic;", lend=lend) as site:
            line, header = site.exploit["request"].split("\n")
            command = ["curl", "--http3-only", "-skm20", "-o/dev/null", "-H", header]
            command += ["-w%{http_version} %{http_code}", f"https://{address}{line.split()[1]}"]
            assert subprocess.check_output(command) == (b"3 206" if lend else b"3 200")
            [incident] = wait_for(site.incidents, "the incident")
        assert (incident["outcome"], incident["source_ip"]) == (
            "decoy" if lend else "refused",
            "127.0.0.1",
        )
        assert incident["method"] == "lent" if lend else "HTTP/3" in incident["reason"]
