"""The benchmarks' command line. What they measure is never asserted."""

import socket
import subprocess
import sys
from pathlib import Path


def test_a_farm_that_does_not_answer_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks", "apache", "--farm", url],
            cwd=Path(__file__).parents[1],
            capture_output=True,
            text=True,
            timeout=60,
        )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"error: ab could not load {url}/")
    assert "Connection refused" in done.stderr
