"""Nobody is trapped for being sloppy."""

import collections
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import corpus
from harness.client import TIMEOUT
from harness.lending import is_lent, lending_site, new_source
from harness.site import WITH_TRAPS, Site

SEED = int(os.environ.get("KIPPER_SEED", "1"))
COUNT = int(os.environ.get("KIPPER_CORPUS", "40000"))
CLIENTS = 4
# A reset leaves no port waiting, of which this many connections would use up all.
RESET_ON_CLOSE = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@pytest.fixture(scope="module")
def requests():
    return corpus.requests(SEED, COUNT)


def count_statuses(port, requests):
    """Each has a connection of its own, so that no earlier request can excuse it."""
    statuses = collections.Counter()
    for request in requests:
        with socket.socket() as client:
            client.setsockopt(*RESET_ON_CLOSE)
            client.settimeout(TIMEOUT)
            client.connect(("127.0.0.1", port))
            client.sendall(request)
            statuses[client.recv(4096)[9:12].decode(errors="replace")] += 1
    return statuses


@pytest.mark.parametrize("server", WITH_TRAPS)
def test_ordinary_and_sloppy_requests_set_off_no_patch_and_no_trap(server, requests):
    with lending_site(server) as site, ThreadPoolExecutor(CLIENTS) as pool:
        ports = [site.summary["http_port"]] * CLIENTS
        shares = [requests[first::CLIENTS] for first in range(CLIENTS)]
        statuses = sum(pool.map(count_statuses, ports, shares), collections.Counter())
        print(server, dict(statuses))
        assert [(each["patch"], each["request"]) for each in site.incidents("--last=10")] == []
        assert site.status()["counts"] == []
        assert statuses.total() == COUNT
        assert min(statuses[status] for status in ("200", "206", "400", "404")) > COUNT / 1000

        assert is_lent(site.get("/.env", source=new_source()))
        if "module" not in site.variants:
            with site.connect() as connection:
                site.enter_decoy(connection)


def test_a_viewers_ranges_and_pasted_text_get_apaches_stock_answer():
    touching = ",".join(f"{n * 4096}-{(n + 1) * 4096}" for n in range(60))
    one_empty = ",".join(f"{n * 4096}-{min(n + 1, 11) * 4096 - 1}" for n in range(12))
    with Site("apache", "--settings=decoys.warm = 4") as site:
        (site.dir / "www/book.pdf").write_bytes(bytes(1 << 18))
        statuses = [
            site.get(f"/book.pdf\nRange: bytes={touching}").status,
            site.get(f"/book.pdf\nRange: bytes={one_empty}").status,
            site.get("/search/Invoice%2012%0D%0ATotal%3A%205%20EUR").status,
        ]
        with site.connect() as connection:
            site.enter_decoy(connection)
            probe = site.incident(connection)
        assert [each["patch"] for each in site.incidents()] == [probe["patch"]]
        # Over MaxRangeOverlaps, or with a backwards range, Apache sends the whole file.
        assert statuses == [200, 200, 403]
