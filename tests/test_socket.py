"""The workers' socket: what lies beside it, and local users who crowd it."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness.host import wait_for
from harness.site import Site

# Connects until the kernel refuses it or it has made 20,000 connections, and holds the first 500.
FLOOD = """
import socket, sys
held, outcome = [], "never shut out"
for _ in range(20_000):
    caller = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        caller.connect(sys.argv[1])
    except PermissionError:
        outcome = "shut out"
        break
    if len(held) < 500:
        held.append(caller)
print(outcome, flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def site():
    with Site("nginx", "--settings=decoys.warm = 1") as running:
        yield running


@pytest.mark.parametrize(
    ("user", "outcome"), [("www-data", "never shut out"), ("nobody", "shut out")]
)
def test_workers_are_served_beside_a_local_flood(site, user, outcome):
    before = site.count("stranger")
    command = ["/usr/bin/python3", "-c", FLOOD, site.dir / "run/workers.sock"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, user=user, cwd="/", **pipes) as flood:
        assert flood.stdout.readline().strip() == outcome
        with site.connect() as connection:
            site.enter_decoy(connection)
    assert site.count("stranger") >= before + 100


def test_the_link_says_who_can_be_admitted_after_each_reload(site):
    link, settings = Path(site.dir, "run/workers.sock.admits"), site.config.read_text()

    def target():
        try:
            return os.readlink(link)
        except FileNotFoundError:
            return None

    assert target() == "tools"
    browsers = re.sub(r"(?m)^browsers = .*", 'browsers = "decoy"', settings)
    observing = re.sub(r"(?m)^mode = .*", 'mode = "observe"', browsers)
    for text, wanted in [(browsers, "browsers"), (observing, "nobody"), (settings, "tools")]:
        site.config.write_text(text)
        os.kill(site.controller_pid, signal.SIGHUP)
        wait_for(lambda wanted=wanted: target() == wanted, f"the link to say {wanted}")
    site.kill_controller(signal.SIGTERM)
    assert target() is None
