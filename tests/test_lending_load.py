"""Many lent requests at once, from clients that are rude."""

import contextlib
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import h2.exceptions
import pytest

from harness import host
from harness.client import request_bytes
from harness.lending import STAY, is_lent, lend_probe, lending_site, new_source, write_in_decoy
from harness.load import ordinary_traffic
from harness.site import SERVERS

CLIENTS, ROUNDS = 8, 150
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def misbehave(site, source, seed):
    """Returns how many answers came from the decoy."""
    chance, lent = random.Random(seed), 0
    for _ in range(ROUNDS):
        text = chance.choice([site.probe["request"], "GET /mine.txt", "POST /mine.txt"])
        body = bytes(chance.choice([1, 30_000])) * text.startswith("POST")
        way = chance.choice(["reset", "cut", "streams", "wait"])
        with site.connect(source=source, http2=way == "streams") as connection:
            if way == "streams":
                streams = [connection.open(text, [STAY], end=not body) for _ in range(3)]
                connection.flush()
                connection.state.reset_stream(streams[0])
                # This client cannot read on after a GOAWAY, which Apache sends as it retires a worker.
                with contextlib.suppress(h2.exceptions.ProtocolError):
                    lent += not body and is_lent(connection.wait(streams[1]))
            elif way == "wait":
                answer = connection.request(text, body, [STAY])
                assert answer.status
                lent += is_lent(answer)
            else:
                data = request_bytes(text, body, [STAY])
                with contextlib.suppress(ConnectionError):
                    connection.send(data[: -1 if way == "cut" else None])
                connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
    return lent


@pytest.mark.parametrize("mode", ["nginx", "apache+h2", "lighttpd"])
def test_rude_clients_crash_no_worker_and_leave_nothing(mode):
    def loan_files():
        processes = [
            *site.workers(),
            site.controller_pid,
            host.helper(site.controller_pid, "lending"),
        ]
        return host.descriptors_named(processes, "hp-loan", "timerfd")

    sources = [new_source(), new_source()]
    with lending_site(mode) as site:
        for source in sources:
            lend_probe(site, source)
            write_in_decoy(site, source, {"www/mine.txt": "dropped" * 20_000})
        with ordinary_traffic(site, concurrency=1), ThreadPoolExecutor(CLIENTS) as threads:
            clients = [threads.submit(misbehave, site, sources[n % 2], n) for n in range(CLIENTS)]
            assert sum(each.result() for each in clients) > CLIENTS * ROUNDS / 8
        host.wait_for(lambda: not loan_files(), "every loan to end")
        log = (site.dir / "logs/error.log").read_text()
        assert [line for line in log.splitlines() if "signal" in line or "[alert]" in line] == []
        lend_probe(site, new_source())


@pytest.mark.parametrize("server", SERVERS)
def test_a_lease_goes_on_after_the_server_is_reloaded(server):
    source = new_source()
    with lending_site(server) as site:
        lend_probe(site, source)
        write_in_decoy(site, source, {"www/mine.txt": "dropped"})
        site.reload()
        with site.connect(source=source) as connection:
            assert connection.probe(site.probe).matches(site.probe["unfixed"])
        assert site.get("/mine.txt", source=source).body == b"dropped"
        assert len(site.await_incidents(1, "--source", source)) == 1

        def is_lent_anew():
            with site.connect(source=new_source()) as connection:
                return is_lent(connection.probe(site.probe, [STAY]))

        host.wait_for(is_lent_anew, "a decoy with the new template")
