"""Scanners all day, many visitors at once, and a controller that keeps being killed."""

import contextlib
import fcntl
import http.client
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import host
from harness.intruder import Intruder
from harness.load import ordinary_traffic
from harness.network import ip, new_network
from harness.site import SERVERS, Site

DEFAULT_LIMITS = """
    decoys = { warm = 4, max = 32, memory_mb = 64 }
    [admission]
    address_per_minute = 20
    prefix_per_minute = 60
    total_per_minute = 120
    address_at_once = 4
    prefix_at_once = 8
"""


def resident_mb(pids):
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError, KeyError):
            total += int(host.status(pid)["RssAnon"][0]) + int(host.status(pid)["RssShmem"][0])
    return total / 1024


def probe(site, source):
    with site.connect(source=source) as connection:
        return connection.probe(site.exploit).matches(site.exploit["unfixed"])


def test_ten_thousand_probes_from_two_hundred_addresses():
    def scan(turn):
        with site.connect(address="198.19.0.1", source=f"198.18.5.{1 + turn % 200}") as connection:
            status = connection.probe(site.exploit).status
        if turn % 500 == 0:
            peaks.append((resident_mb(host.kipper_processes()), resident_mb([site.controller_pid])))
        return status

    def newcomer_moves(source):
        with Intruder(site, address="198.19.0.1", source=source) as newcomer:
            if newcomer.connection.probe(site.exploit).status == 200:
                assert newcomer.run("echo $REMOTE_ADDR") == f"{source}\n"
                return True
            # A scanner may have just taken the last one. No other reason will do.
            assert site.incident(newcomer.connection)["reason"] == "no decoy is warm"
            return False

    peaks = []
    with new_network():
        ip("address add 198.19.0.1/32 dev lo", "route add local 198.18.0.0/16 dev lo")
        with Site(
            "apache",
            *("--address=127.0.0.1", "--address=198.19.0.1", "--settings", DEFAULT_LIMITS),
            # Workers rest after four timeouts' worth of slow verdicts, which must outlast the flood.
            timeout_ms=10_000,
        ) as site:
            with ordinary_traffic(site), ThreadPoolExecutor(8) as scanners:
                statuses = scanners.map(scan, range(10_000))
                host.wait_for(
                    lambda: site.count("refused") > 5000, "the flood's height", timeout=300
                )
                unlucky = next(
                    turn for turn in range(10) if newcomer_moves(f"198.18.{77 + turn}.1")
                )
                statuses = list(statuses)

            assert statuses.count(200) + statuses.count(400) == 10_000
            site.await_count("decoy", statuses.count(200) + 1)
            refused = statuses.count(400) + unlucky
            site.await_count("refused", refused)
            assert len(site.await_incidents(refused, "--outcome=refused")) == refused
            assert max(whole for whole, _ in peaks) < 32 * 64
            assert max(controller for _, controller in peaks) < 128


@pytest.mark.parametrize("server", SERVERS)
def test_a_flooding_source_is_refused_without_asking_and_still_counted(server):
    with Site(server, "--settings=admission.address_per_minute = 1") as site:
        refused = [probe(site, "127.0.8.1") for _ in range(500)].count(False)
        site.await_warm()
        assert probe(site, "127.0.9.1")
        site.await_count("refused", refused)
        assert "the source is flooding" in {each.get("reason") for each in site.status()["counts"]}


@pytest.mark.parametrize("server", SERVERS)
def test_attempts_are_recorded_while_a_worker_rests_and_moved_right_after(server):
    mode = {"nginx": "nginx+one-worker"}.get(server, server)
    with Site(mode, "--settings=admission.address_per_minute = 1", timeout_ms=300) as site:
        assert probe(site, "127.0.8.1")
        site.await_idle()
        site.await_warm()
        with site.stopped_controller():
            with ThreadPoolExecutor(20) as scanners:
                assert not any(scanners.map(lambda _: probe(site, "127.0.8.1"), range(400)))
            assert not probe(site, "127.0.9.1")

        def attempts():
            return sum(each["count"] for each in site.status()["counts"])

        host.wait_for(lambda: attempts() == 402, "every attempt to be counted")
        host.wait_for(lambda: site.incidents("--source=127.0.9.1"), "the newcomer's incident")
        site.await_warm()
        assert probe(site, "127.0.10.1")


def test_a_scanner_leaves_some_of_the_total_rate_for_a_newcomer():
    def over_budget():
        site.await_warm()
        probe(site, "127.8.0.1")
        return any("all sources" in each.get("reason", "") for each in site.status()["counts"])

    with Site("nginx", "--settings=admission.total_per_minute = 24") as site:
        host.wait_for(over_budget, "the budget to run out")
        site.await_warm()
        assert probe(site, "127.9.0.1")


def test_fifty_decoys_at_once():
    with Site("apache") as site, contextlib.ExitStack() as visits:
        intruders = []
        for number in range(50):
            intruders.append(visits.enter_context(Intruder(site)))
            intruders[-1].run(f"echo {number} >/tmp/number")
        assert [each.run("cat /tmp/number") for each in intruders] == [f"{n}\n" for n in range(50)]
        assert len({each["decoy"] for each in site.status()["decoys"]}) == 50


def test_a_killed_controller_is_cleared_up_though_its_lock_lingers(leaves_nothing):
    with Site("lighttpd") as site:
        held = host.descriptors(site.controller_pid).values()
        [path] = [Path(each) for each in held if each.startswith("/run/kipper-uids-")]
        site.kill_controller()
        # This stands for a child that was forked, and has not yet run its program.
        lock = path.open()
        fcntl.flock(lock, fcntl.LOCK_EX)
        threading.Timer(1, lock.close).start()


def test_a_hundred_kills_leak_nothing_and_disturb_nobody(leaves_nothing):
    def attack():
        with contextlib.suppress(OSError, http.client.HTTPException), site.connect() as connection:
            answer = connection.request(f"GET /icons/.%2e/.%2e/.%2e/.%2e{site.dir}/planted.txt")
            assert b"REAL-SECRET" not in answer.body
            return answer.status

    chance, statuses = random.Random(5), set()
    with Site("apache", "--settings=decoys.warm = 2") as site, ThreadPoolExecutor(2) as attackers:
        site.await_warm(2)
        idle = host.totals()
        with ordinary_traffic(site, concurrency=1):
            for _ in range(100):
                if chance.random() < 0.8:
                    site.await_warm()
                attacks = [attackers.submit(attack) for _ in range(2)]
                time.sleep(chance.random() ** 2 * 0.25)
                site.kill_controller()
                statuses |= {each.result() for each in attacks}
                site.start_controller()
        assert statuses >= {0, 200, 400}, "the kills missed some phase"

        site.await_warm()
        assert attack() == 200
        host.await_totals(idle)
        host.wait_for(lambda: host.image_folders() == 1, "all images but the template to go")
        assert {each["outcome"] for each in site.incidents()} <= {"decoy", "failed", "refused"}
