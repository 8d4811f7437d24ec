"""Nothing of other users' reaches a decoy, even one that gets every block its client owns."""

import collections
import itertools
import os
import random
import shutil
import time

import pytest

from harness.builds import KEEP_ALL, WATCH_WRITES
from harness.client import TLS12, TLS13
from harness.leaks import (
    KINDS,
    Crowd,
    Search,
    dump_of,
    images,
    probe_full_of_addresses,
    received_by_decoy,
    search_for,
)
from harness.site import BY_CHECKPOINT, MODES, SERVERS, Site


def room_for_sixty(mode):
    """Apache needs a thread for each unfinished request, and drops idle clients to get one."""
    if "prefork" in mode:
        return ["--include=StartServers 70\nMaxSpareServers 100"]
    return ["--include=ThreadsPerChild 64"] if "apache" in mode else []


@pytest.mark.parametrize("mode", MODES + BY_CHECKPOINT)
def test_sixty_users_and_the_key_stay_out(mode, tmp_path):
    own_mark = b"THE-ATTACKERS-OWN-HEADER"
    with (
        Site(mode, "--keep-images", tmp_path, *room_for_sixty(mode), library=WATCH_WRITES) as site,
        Crowd(site) as crowd,
    ):
        site.exploit["request"] += f"\nX-Mark: {own_mark.decode()}"
        with site.connect(TLS13) as first:
            assert first.request("GET /index.html").status == 200
            crowd.pass_through(40)
            crowd.gather(60)
            with site.connect(TLS13) as last:
                received = received_by_decoy(site, first, tmp_path)
                received += received_by_decoy(site, last, tmp_path)
        method = "checkpoint" if mode in BY_CHECKPOINT else "prepared"
        assert [each["method"] for each in site.await_incidents(2)] == [method] * 2
        assert search_for(site, crowd).within(*received) == set()
        assert Search([("own", own_mark)]).within(*received) == {"own"}

    with Site(mode, "--stock", *room_for_sixty(mode)) as stock, Crowd(stock) as crowd:
        crowd.gather(60)
        found = search_for(stock, crowd).within(*dump_of(stock))
        assert found >= {*KINDS, "key p", "key q", "key d", "key montgomery p", "environment"}


def assert_stock_server_leaks(server):
    with Site(server, "--stock") as stock, Crowd(stock) as crowd:
        crowd.gather(10)
        assert search_for(stock, crowd).within(*dump_of(stock)) >= set(KINDS)


ONE_PROCESS = {"nginx": "nginx+one-worker", "apache": "apache", "lighttpd": "lighttpd"}


@pytest.mark.parametrize("server", SERVERS)
def test_users_from_before_and_after_a_reload_stay_out(server, tmp_path):
    with (
        Site(ONE_PROCESS[server], "--keep-images", tmp_path, library=WATCH_WRITES) as site,
        Crowd(site) as crowd,
    ):
        crowd.pass_through(20)
        site.reload()
        # The first client of a worker comes to own whatever is made on first use.
        with site.connect(TLS13, http2=server != "apache") as first:
            assert first.request("GET /app/first").status == 200
            crowd.gather(20)
            assert (
                search_for(site, crowd).within(*received_by_decoy(site, first, tmp_path)) == set()
            )
    assert_stock_server_leaks(server)


CLEAN_UP_SECONDS = 64


def until_clean_up():
    """lighttpd then frees its log buffer, and the next request makes the one that all will share."""
    return -time.monotonic() % CLEAN_UP_SECONDS


def be_first_after_clean_up(*connections):
    """lighttpd looks at the clock a second after its last event, so that comes on a half second."""
    time.sleep(max(0, until_clean_up() - 0.5))
    remaining = until_clean_up()
    for pause in (remaining + 1.2, 0):
        for connection in connections:
            assert connection.request("GET /index.html").status == 200
        time.sleep(pause)


def test_a_shared_buffer_is_not_its_makers(tmp_path):
    """The real library, with a client that points at the buffer; and the build that watches."""
    with (
        Site("lighttpd", "--keep-images", tmp_path) as site,
        Site("lighttpd", library=WATCH_WRITES) as watched,
        Crowd(site) as crowd,
        Crowd(watched) as watched_crowd,
    ):
        crowd.pass_through(5)
        watched_crowd.pass_through(5)
        time.sleep(max(0, until_clean_up() - 3))
        with site.connect() as attacker, watched.connect() as maker:
            be_first_after_clean_up(attacker, maker)
            for _ in range(10):
                crowd.add().browse()
                watched_crowd.add().browse()
            assert maker.request("GET /index.html").status == 200
            assert any(line.startswith(b"shared") for line in watched.writes.lines())

            search = search_for(site, crowd)
            assert "url" in search.within(*dump_of(site))
            site.exploit = probe_full_of_addresses(site)
            assert search.within(*received_by_decoy(site, attacker, tmp_path)) == set()


@pytest.mark.parametrize(
    ("mode", "library"),
    [
        *itertools.product(SERVERS + BY_CHECKPOINT, [KEEP_ALL]),
        *itertools.product(SERVERS, [WATCH_WRITES]),
    ],
)
def test_random_mix_of_traffic_and_hand_offs(mode, library, tmp_path):
    """`make test-long` runs this with 1,000 hand-offs on each server. Watching is much slower."""
    handoffs = int(os.environ.get("KIPPER_HANDOFFS", 25))
    handoffs = min(handoffs, 100) if library == WATCH_WRITES else handoffs
    chance, failures = random.Random(int(os.environ.get("KIPPER_SEED", 1))), 0
    with (
        Site(mode, "--keep-images", tmp_path, library=library) as site,
        Crowd(site, chance.random()) as crowd,
    ):
        server = site.server
        crowd.pass_through(20)
        search, present, attackers = search_for(site, crowd), [], []

        def user_arrives():
            user = crowd.again(chance.choice(crowd.users[:20]))
            present.append(user.start_upload() if chance.random() < 0.5 else user.browse())

        def attacker_arrives():
            http2 = server != "apache" and chance.random() < 0.4
            attackers.append(site.connect(chance.choice([None, TLS12, TLS13]), http2=http2))

        def attacker_browses():
            request = chance.choice(
                ["GET /index.html", "GET /app/x", "GET /fcgi/x", "GET /missing"]
            )
            if attackers:
                assert chance.choice(attackers).request(request).status in (200, 404)

        def rotate_logs():
            site.rotate_logs()
            # Apache reloads for it, and closes its idle connections.
            while server == "apache" and attackers:
                attackers.pop().close()

        events = collections.Counter()
        for turn in range(handoffs):
            if turn % 20 == 10:
                events["log rotations"] += 1
                rotate_logs()
            attacker_arrives()
            if len(attackers) < 3:
                attacker_arrives()
            if server == "lighttpd" and until_clean_up() < 1.5:
                events["clean-ups"] += 1
                be_first_after_clean_up(attackers[0])
            for _ in range(chance.randrange(6)):
                chance.choice([user_arrives, attacker_browses])()
            while len(present) > 10:
                present.pop(chance.randrange(len(present))).connection.close()

            site.await_warm()
            with attackers.pop(
                chance.randrange(len(attackers)) if chance.random() < 0.3 else 0
            ) as attacker:
                pointing = chance.random() < 0.3
                events["probes full of addresses"] += pointing
                probe = probe_full_of_addresses(site) if pointing else site.exploit
                answer = attacker.probe(probe)
                # lighttpd closes a connection whose body it has not read.
                goes_on = ("Connection", "close") in answer.headers or (
                    b"basket" in attacker.request("GET /app/x").body
                )
                failures += not (answer.matches(probe["unfixed"]) and goes_on)
            [folder] = tmp_path.iterdir()
            assert search.within(*images(folder)) == set()
            shutil.rmtree(folder)
        for attacker in attackers:
            attacker.close()
        print(f"{mode}, {library}: {handoffs} hand-offs, {failures} failed, {dict(events)}")
        assert failures <= handoffs // 1000
        crowd.again(crowd.users[0]).browse().start_upload()
        assert search.within(*dump_of(site)) >= set(KINDS)
