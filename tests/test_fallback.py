"""Whenever there is no decoy, the client gets exactly the ordinary fixed answer."""

import contextlib
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import host
from harness.client import TLS13
from harness.faults import await_held, set_faults
from harness.site import BY_CHECKPOINT, MODES, Site

BROWSER_HEADERS = [
    "Cookie: a=b",
    "authorization: Basic YTpi",
    "Origin: https://elsewhere.example",
    "REFERER: https://elsewhere.example/",
    "Sec-Fetch-Mode: no-cors",
]
STAGES = ["admit", "park", "dump", "redact", "verify", "restore", "confine", "go", "relay"]


def comparable(answer):
    """Leaves out what differs between two runs of the same server."""
    varying = {"date", "last-modified", "etag"}
    headers = [(name, name.lower() in varying or value) for name, value in answer.headers]
    return answer.status, headers, re.sub(rb"Port \d+", b"", answer.body)


def answers(site, headers=()):
    results = []
    for patch in site.patches.values():
        for probe in patch["probes"]:
            with site.connect() as connection:
                answer = connection.probe(probe, headers)
            assert answer.matches(probe["fixed"]), (probe, answer)
            results.append(comparable(answer))
    return results


@pytest.fixture(scope="module", params=MODES)
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def fixed(mode):
    with Site(mode, "--stock") as stock:
        return answers(stock)


def test_without_a_decoy_the_answer_is_the_stock_one(mode, fixed):
    with Site(mode, "--settings=decoys = { warm = 1, max = 1 }", timeout_ms=300) as site:
        for header in BROWSER_HEADERS:
            assert answers(site, [header]) == fixed
        observed = site.await_incidents(len(fixed) * len(BROWSER_HEADERS))
        assert {each["outcome"] for each in observed} == {"observed"}

        with site.connect() as holder:
            site.enter_decoy(holder)
            assert answers(site) == fixed
            refused = site.await_incidents(len(fixed), "--outcome=refused")
            assert refused[-1]["reason"] == "no decoy is warm"

        with site.stopped_controller():
            assert answers(site) == fixed
        site.await_idle()
        site.await_warm()
        assert site.count("decoy") == 1

        site.kill_controller()
        assert answers(site) == fixed


def test_an_answer_that_was_held_for_a_loan_is_the_stock_one(mode, fixed):
    """A worker knows nothing of the ignore list, so it offers each of these."""
    with Site(mode, "--settings=admission.ignore = ['127.0.0.1']", lend=True) as site:
        assert answers(site, ["Cookie: a=b"]) == fixed
        site.await_count("ignored", len(fixed))


def test_browser_mark_outlasts_the_request(site):
    with site.connect(TLS13) as connection:
        assert connection.request("GET /index.html", headers=["Cookie: a=b"]).status == 200
        assert connection.request("GET /index.html").status == 200
        assert connection.probe(site.exploit).matches(site.exploit["fixed"])
        assert "browser" in site.incident(connection)["reason"]


@pytest.mark.parametrize("way", MODES + BY_CHECKPOINT)
def test_killed_at_any_stage_nothing_vulnerable_runs_on_the_host(way, leaves_nothing):
    with Site(way, "--settings=decoys.warm = 1", faults=True) as site:
        before, production = site.real_files(), set(host.descendants(site.server_pid))
        # A host that ran the flaw would show its own secret, its own passwd, or a new real file.
        probes = [patch["probes"][0] for patch in site.patches.values()]
        for turn, stage in enumerate(STAGES):
            site.await_warm()
            site.fault_file.write_text(f"kill:{stage}")
            probe = probes[turn % len(probes)]
            with site.connect(TLS13) as connection:
                answer = connection.probe(probe)
            if stage == "admit":
                assert answer.matches(probe["fixed"])
            else:
                assert answer.status == 0 or (stage == "park" and answer.matches(probe["fixed"]))
            assert site.get("/index.html").status == 200

            site.kill_controller()
            host.wait_for(lambda: not parked_children(site, production), "the child to end")
            site.fault_file.unlink()
            site.start_controller()

        assert site.real_files() == before
        with site.connect(TLS13) as connection:
            site.enter_decoy(connection)
        assert not re.search("signal|Segmentation", (site.dir / "logs/error.log").read_text())


def parked_children(site, production):
    family = set(host.descendants(site.server_pid)) - production
    own = host.of_those_left(host.descriptors, family)
    # A worker listens and logs. A hand-off's child has at most its channel and its difference.
    return [pid for pid, files in own.items() if len(files) <= 2 and host.running(pid)]


def test_a_missed_deadline_spares_the_other_hand_offs_in_flight():
    deadline = 3 * host.SLOWDOWN
    with (
        Site("nginx", "--settings=decoys.warm = 4", faults=True) as site,
        ThreadPoolExecutor() as background,
        contextlib.ExitStack() as stack,
    ):
        site.reconfigure(lambda text: re.sub("stage = .*", f"stage = '{deadline}s'", text))
        site.await_warm(4)
        late, *others = [stack.enter_context(site.connect()) for _ in range(4)]
        site.fault_file.write_text("hold:verify")
        missing = background.submit(late.probe, site.exploit)
        await_held(site, "verify")
        time.sleep(deadline)
        set_faults(site, "hold:verify", "hold:redact")
        moving = [background.submit(each.probe, site.exploit) for each in others]
        await_held(site, "redact", len(others))

        set_faults(site, "hold:redact")
        assert missing.result().status == 0
        site.fault_file.unlink()
        assert [each.result().matches(site.exploit["unfixed"]) for each in moving] == [True] * 3
        assert "the verifier helper did not answer" in site.incident(late)["reason"]


def test_stuck_helpers_are_started_again_and_never_hold_up_a_stop():
    def stop_helpers():
        helpers = host.children_with(site.controller_pid, "kipper-helper")
        stopped = host.of_those_left(lambda pid: os.kill(pid, signal.SIGSTOP), helpers)
        assert stopped
        return stopped

    with Site("nginx", "--settings=decoys.warm = 1") as site:
        stuck = stop_helpers()
        host.wait_for(lambda: not any(map(host.running, stuck)), "the stuck helpers to be ended")
        with site.connect() as connection:
            site.enter_decoy(connection)
            assert connection.request("GET /app/").status == 200
            stuck = stop_helpers()
            site.kill_controller(signal.SIGTERM)
        assert not any(map(host.running, stuck))


@pytest.mark.parametrize("way", ["nginx", "nginx+checkpoint"])
def test_missed_deadline_closes_only_that_connection(way):
    settings = '--settings=deadlines.stage = "1s"'
    with Site(way, settings, faults=True) as site:
        for stage in ("dump", "redact", "verify", "restore", "confine"):
            site.fault_file.write_text(f"stall:{stage}")
            with site.connect() as connection:
                assert connection.probe(site.exploit).status == 0
                incident = site.incident(connection)
            assert incident["outcome"] == "failed"
            assert incident["reason"].startswith(stage)
        site.fault_file.unlink()
        site.await_idle()
        with site.connect() as connection:
            site.enter_decoy(connection)
