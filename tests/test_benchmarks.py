"""The benchmarks' command line and baseline. What they measure is never asserted."""

import socket
import subprocess
import sys
from pathlib import Path

# A process of its own runs this, since it adopts the orphans of all that it has started.
BASELINE = """
from benchmarks.site import running
from benchmarks.stock_criu import checkpointable

with running("lighttpd", "--stock") as site, checkpointable(site) as dump_and_restore:
    dump_and_restore()
    print(site.answers())
"""


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=60,
    )


def test_a_stock_server_answers_after_its_dump_and_restore():
    done = python("-c", BASELINE)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr


def test_a_farm_that_does_not_answer_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = python("-m", "benchmarks", "apache", "--farm", url)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"error: ab could not load {url}/")
    assert "Connection refused" in done.stderr
