"""What an intruder can make Kipper hold outside their decoy is small and bounded."""

import re
from datetime import datetime
from pathlib import Path

import pytest

from harness import host
from harness.intruder import Intruder
from harness.site import Site
from harness.story import story


@pytest.fixture(scope="module")
def site():
    with Site("apache", "--settings=decoys.warm = 1") as running:
        yield running


def backend_port(site, protocol):
    pattern = rf"""address = ["']127.0.0.1:(\d+)["']\nprotocol = ["']{protocol}["']"""
    return re.search(pattern, site.config.read_text())[1]


def test_fastcgi_parameters_are_not_kept(site):
    stand_ins = host.wait_for(lambda: host.helper(site.controller_pid, "fakenet"), "the helper")

    def peak_mb():
        return int(host.status(stand_ins)["VmHWM"][0]) >> 10

    before = peak_mb()
    with Intruder(site) as intruder:
        # One request with 48 MiB of parameters, in records of 65,535 zeros.
        answer = intruder.run(
            r"cd /tmp; (printf '\1\4\0\1\377\377\0\0'; head -c 65535 /dev/zero) >record;"
            r"(printf '\1\1\0\1\0\10\0\0\0\1\0\0\0\0\0\0'; cat $(yes record | head -n 768);"
            r" printf '\1\4\0\1\0\0\0\0\1\5\0\1\0\0\0\0')"
            f" | nc -N 127.0.0.1 {backend_port(site, 'fastcgi')}"
        )
    assert peak_mb() - before < 16
    assert "basket" in answer


def test_a_connection_that_waits_for_a_stand_in_holds_little(site):
    """The stand-in serves 16 connections, and the next one sends until it is stopped."""
    port = backend_port(site, "http")
    with Intruder(site) as intruder:
        pid = intruder.decoy()["pid"]
        intruder.run(
            f"bash -c 'for n in $(seq 17); do exec {{last}}<>/dev/tcp/127.0.0.1/{port}; done;"
            " timeout 1 head -c 8000000 /dev/zero >&$last; sleep 60 &' >/dev/null 2>&1"
        )
        rows = [line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()]
    own = [row for row in rows if row[1].endswith(f":{int(port):04X}") and row[3] == "01"]
    assert 0 < max(int(row[4].split(":")[1], 16) for row in own) <= 32 << 10


def test_names_are_looked_up_at_a_limited_rate(site):
    query = r"\0\1\1\0\0\1\0\0\0\0\0\0\5n%04d\0\0\1\0\1"
    with Intruder(site) as intruder:
        intruder.run(
            f"""bash -c 'for n in $(seq 3000); do printf "{query}" $n >/dev/udp/127.0.0.53/53; done'"""
        )
    told = story(site, intruder.connection)
    seconds = (datetime.fromisoformat(told["ended"]) - datetime.fromisoformat(told["time"])).seconds
    answered = len(told["contacts"]) + told.get("more_contacts", 0)
    assert 200 <= answered <= 200 + 50 * (seconds + 1)
