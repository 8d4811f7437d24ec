"""Nothing of other users' reaches a decoy."""

import os
import random
import shutil
import time

import pytest

from harness.client import TLS12, TLS13
from harness.leaks import KINDS, Crowd, Search, dump_of, images, received_by_decoy, search_for
from harness.site import MODES, SERVERS, Site


def room_for_sixty(mode):
    """Apache needs a thread for each unfinished request, and drops idle clients to get one."""
    if "prefork" in mode:
        return ["--include=StartServers 70\nMaxSpareServers 100"]
    return ["--include=ThreadsPerChild 64"] if "apache" in mode else []


@pytest.mark.parametrize("mode", MODES)
def test_sixty_users_and_the_key_stay_out(mode, tmp_path):
    own_mark = b"THE-ATTACKERS-OWN-HEADER"
    with Site(mode, "--keep-images", tmp_path, *room_for_sixty(mode)) as site, Crowd(site) as crowd:
        site.exploit["request"] += f"\nX-Mark: {own_mark.decode()}"
        with site.connect(TLS13) as first:
            assert first.request("GET /index.html").status == 200
            crowd.pass_through(40)
            crowd.gather(60)
            with site.connect(TLS13) as last:
                received = received_by_decoy(site, first, tmp_path)
                received += received_by_decoy(site, last, tmp_path)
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
    with Site(ONE_PROCESS[server], "--keep-images", tmp_path) as site, Crowd(site) as crowd:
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


def test_users_stay_out_across_lighttpds_periodic_clean_up(tmp_path):
    """Every 64 s it frees its log buffer, and the next request allocates the one that all share."""
    with Site("lighttpd", "--keep-images", tmp_path) as site, Crowd(site) as crowd:
        crowd.pass_through(20)
        clean_up = (time.monotonic() // 64 + 1) * 64
        time.sleep(max(0, clean_up - time.monotonic() - 2))
        with site.connect(TLS13) as attacker:
            assert attacker.request("GET /index.html").status == 200
            time.sleep(clean_up + 1.5 - time.monotonic())
            assert attacker.request("GET /index.html").status == 200
            crowd.gather(20)
            received = received_by_decoy(site, attacker, tmp_path)
        assert search_for(site, crowd).within(*received) == set()
    assert_stock_server_leaks("lighttpd")


@pytest.mark.parametrize("server", SERVERS)
def test_random_mix_of_traffic_and_hand_offs(server, tmp_path):
    """`make test-long` runs this with 1,000 hand-offs on each server."""
    handoffs = int(os.environ.get("KIPPER_HANDOFFS", 25))
    chance, failures = random.Random(int(os.environ.get("KIPPER_SEED", 1))), 0
    with Site(server, "--keep-images", tmp_path) as site, Crowd(site, chance.random()) as crowd:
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

        for _ in range(handoffs):
            attacker_arrives()
            if len(attackers) < 3:
                attacker_arrives()
            for _ in range(chance.randrange(6)):
                chance.choice([user_arrives, attacker_browses])()
            while len(present) > 10:
                present.pop(chance.randrange(len(present))).connection.close()

            site.await_warm()
            with attackers.pop(
                chance.randrange(len(attackers)) if chance.random() < 0.3 else 0
            ) as attacker:
                works = attacker.probe(site.exploit).matches(site.exploit["unfixed"])
                failures += not (works and b"basket" in attacker.request("GET /app/x").body)
            [folder] = tmp_path.iterdir()
            assert search.within(*images(folder)) == set()
            shutil.rmtree(folder)
        for attacker in attackers:
            attacker.close()
        print(f"{server}: {handoffs} hand-offs, {failures} failures, no leak")
        assert failures <= handoffs // 1000
        assert search.within(*dump_of(site)) >= set(KINDS)
