"""Ordinary traffic from ab, beside whatever a test does."""

import contextlib
import re
import signal
import subprocess


@contextlib.contextmanager
def ordinary_traffic(site, *flags, concurrency=4):
    """Fails unless ab ran throughout, and every one of its requests succeeded."""
    url = f"http://127.0.0.1:{site.summary['http_port']}/index.html"
    # Niced, so that on two cores it leaves the work under test some time.
    command = [
        "nice",
        "ab",
        "-q",
        "-t",
        "900",
        "-n",
        "20000000",
        "-c",
        str(concurrency),
        *flags,
        url,
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as ab:
        try:
            yield
        finally:
            ran_throughout = ab.poll() is None
            ab.send_signal(signal.SIGINT)
            report = ab.communicate(timeout=120)[0]
    assert ran_throughout, report
    assert int(re.search(r"Complete requests:\s+(\d+)", report)[1]) > 100, report
    assert re.search(r"Failed requests:\s+0\n", report), report
    assert "Non-2xx" not in report, report
