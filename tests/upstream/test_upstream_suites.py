"""The servers' own test suites pass as they do on stock builds. Run with `make test-upstream`."""

import json
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.builds import faults_among
from harness.site import kipper

# The tests that send a honey-patched flaw's trigger, and so get a decoy's answer if one is warm.
SEND_A_TRIGGER = {
    "apache": {("t/security/CVE-2011-3368.t", 3), ("t/security/CVE-2011-3368-rewrite.t", 3)},
    "lighttpd": set(),
}
FEWEST_PASSES = {"apache": 4000, "lighttpd": 150}


def run_suite(server, variant):
    """Returns each test's result by file and number, and the incidents."""
    with tempfile.TemporaryDirectory(dir="/srv") as folder:
        Path(folder).chmod(0o755)
        command = [Path(__file__).with_name("run-suite.sh"), server, variant, folder]
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=2400,
        )
        assert "Files=" in done.stdout, done.stdout[-2000:] + done.stderr[-2000:]
        incidents = []
        if variant == "watched":
            writes = Path(folder, "writes").read_bytes().splitlines()
            shared = sum(line.startswith(b"shared") for line in writes)
            print(f"\n{server}: {shared} blocks that one session made and another wrote to")
            assert faults_among(writes) == []
        if variant in ("controlled", "watched"):
            listed = kipper("--config", f"{folder}/kipper.toml", "incidents", "list", "--json")
            incidents = json.loads(listed.stdout)
            assert incidents or "refused a caller" not in done.stderr, "no worker was served"

    results, file = {}, None
    for line in done.stdout.splitlines():
        if heading := re.match(r"(\S+\.t) \.+", line):
            file = heading[1].removeprefix("./")
        elif result := re.match(r"(ok|not ok) (\d+)", line):
            results[file, int(result[2])] = result[1]
    return results, incidents


@pytest.mark.parametrize("server", ["apache", "lighttpd"])
def test_results_match_the_stock_builds(server):
    with ThreadPoolExecutor() as pool:
        runs = pool.map(run_suite, [server] * 4, ["stock", "patched", "controlled", "watched"])
        (stock, _), (patched, _), (controlled, incidents), (watched, _) = runs

    passes = sum(result == "ok" for result in stock.values())
    print(f"\n{server}: {passes} of {len(stock)} pass on the stock build")
    print("incidents:", [(each["request"], each["outcome"]) for each in incidents])
    assert passes >= FEWEST_PASSES[server]
    assert patched == stock
    for results in (controlled, watched):
        different = {test for test in stock | results if stock.get(test) != results.get(test)}
        assert different <= SEND_A_TRIGGER[server]
