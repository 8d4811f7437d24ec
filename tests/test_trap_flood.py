"""A scanner's thousands of requests are one incident."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.host import wait_for
from harness.lending import is_lent, lending_site, new_source
from harness.sinks import Webhook, whole_lines
from harness.story import show
from harness.traps import ANSWERED_PHP, incident_of

REQUESTS, CLIENTS = 10_000, 4


def request(number):
    """Half are answered, one in 200 by PHP. The first is only recorded."""
    if number % 200 == 199:
        return ANSWERED_PHP, "<?php echo md5('a');"
    return [
        (f"GET /{number}/.env", ""),
        ("GET /.env", ""),
        (f"GET /{number}.php", ""),
        ("POST /xmlrpc.php", "a"),
    ][number % 4]


@pytest.mark.parametrize("mode", ["nginx+module", "apache+module", "lighttpd"])
def test_ten_thousand_trapped_requests_take_one_decoy_and_make_one_alert(mode, tmp_path):
    def scan(numbers):
        with site.connect(source=source) as connection:
            return sum(is_lent(connection.request(*request(number))) for number in numbers)

    log, source = tmp_path / "events.jsonl", new_source()
    with Webhook() as webhook:
        outputs = webhook.output("/json", 'threshold = "probe"')
        outputs += f'[[output]]\ntype = "file"\npath = "{log}"'
        with lending_site(mode, "--settings", outputs) as site, ThreadPoolExecutor(CLIENTS) as pool:
            assert scan([0]) == 0
            shares = [range(first, REQUESTS, CLIENTS + 1) for first in range(1, CLIENTS + 2)]
            assert sum(pool.map(scan, shares)) == REQUESTS / 2
            site.await_count("decoy", REQUESTS / 2)
            site.await_count("observed", REQUESTS / 2)
            [decoy] = site.status()["decoys"]
            site.command("decoys", "kill", decoy["id"])
            wait_for(lambda: incident_of(site, source).get("end"), "the end")
            wait_for(lambda: b'"action":"end"' in log.read_bytes(), "the last event")

            [incident] = site.incidents()
            told = show(site, incident)
            assert (told["outcome"], told["severity"]) == ("decoy", "probe")
            assert told["more_attempts"] == REQUESTS / 2 - 1
            assert len(told["events"]) <= 3 * 2000 + 500 + 3
            assert site.status()["store"]["bytes"] < 16 << 20
            kinds = [json.loads(line)["event"]["kind"] for line in whole_lines(log)]
            assert kinds.count("alert") == len(webhook.posts) == 1
