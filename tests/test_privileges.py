"""What the host sees of each process of a running controller."""

import json
import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import host
from harness.client import TLS13
from harness.intruder import Intruder
from harness.leaks import Search, key_values, load_key, pem_values
from harness.lending import lend_probe, lending_site
from harness.site import SERVERS, Site
from harness.story import story
from harness.team import fetch

HELPERS = [
    "admin",
    "redactor",
    "verifier",
    "relay",
    "traffic",
    "fakenet",
    "file-watch",
    "program-watch",
]
TASKS = ["kipper-task", "kipper-fitter"]
FIRST_UID = 0x70000000


def role_of(pid):
    words = [word.decode() for word in host.arguments(pid)]
    return words[1] if words[0] in ("kipper-helper", "kipper-recorder") else words[0]


def listening_ports(pid):
    """The TCP and UDP ports that it has open to others on the host's network."""
    held = set(host.descriptors(pid).values())
    ports = set()
    for table, state in {"tcp": "0A", "tcp6": "0A", "udp": "07", "udp6": "07"}.items():
        for row in map(str.split, Path(f"/proc/self/net/{table}").read_text().splitlines()[1:]):
            if row[3] == state and f"socket:[{row[9]}]" in held:
                ports.add(int(row[1].split(":")[1], 16))
    return ports


def limits(pid):
    rows = Path(f"/proc/{pid}/limits").read_text().splitlines()[1:]
    return {row[:26].strip(): row[47:68].strip() for row in rows}


def assert_has_no_privileges(pid):
    for thread in host.matching(f"/proc/{pid}/task/*"):
        facts = host.status(thread.name)
        assert len({*facts["Uid"], *facts["Gid"]}) == 1
        assert int(facts["Uid"][0]) >= FIRST_UID
        assert facts["Groups"] == []
        assert {int(facts[name][0], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
        assert (facts["Seccomp"], facts["NoNewPrivs"]) == (["2"], ["1"])
    own = limits(pid)
    assert int(own["Max data size"]) <= 4 << 30
    assert int(own["Max processes"]) <= 4096
    assert own["Max core file size"] == "0"


def test_the_helpers_of_a_lease_have_no_privileges():
    with lending_site("nginx") as site:
        lend_probe(site, "127.0.0.1")
        site.await_warm(2)
        lender = host.helper(site.controller_pid, "lending")
        assert os.listdir(f"/proc/{lender}/root") == []
        markers = host.children_with(site.controller_pid, "visitor-files")
        assert markers
        for pid in (lender, *markers):
            # A decoy is warm before its helper has given them up, and the filter comes last.
            host.wait_for(lambda pid=pid: host.status(pid)["Seccomp"] == ["2"], "its filter")
            assert_has_no_privileges(pid)
            assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net")


@pytest.fixture(scope="module")
def watched():
    with Site("apache", '--settings=decoys.warm = 1\nmetrics.listen = "127.0.0.1:0"') as site:
        yield site


def test_each_process_has_only_its_own_privileges(watched):
    monitor, status = watched.controller_pid, watched.status()
    ports = {
        int(status[name]["url"].split(":")[2].split("/")[0]) for name in ("console", "metrics")
    }
    with Intruder(watched) as intruder:
        intruder.run("id")
        watched.await_warm()
        host.wait_for(
            lambda: not any(host.children_with(monitor, each) for each in TASKS), "the tasks to end"
        )
        roles = host.of_those_left(role_of, filter(host.running, host.children(monitor)))
        counts = Counter(roles.values())
        # LXC and CRIU are root by their nature: there is one of each for a decoy, and a spare CRIU.
        assert set(counts) == {*HELPERS, "recorder", "lxc-start", "criu"}
        own = {role: pid for pid, role in roles.items() if role in (*HELPERS, "recorder")}
        assert {counts[role] for role in own} == {1}

        assert host.status(monitor)["Name"] == ["kipper-monitor"]
        assert host.status(monitor)["Uid"] == ["0"] * 4
        for pid in own.values():
            assert_has_no_privileges(pid)
        assert len({host.status(pid)["Uid"][0] for pid in own.values()}) == len(own)

        everyone = host.of_those_left(listening_ports, [monitor, *host.descendants(monitor)])
        assert {pid: found for pid, found in everyone.items() if found} == {own["recorder"]: ports}
        for role in HELPERS:
            assert os.listdir(f"/proc/{own[role]}/root") == []
            assert os.readlink(f"/proc/{own[role]}/ns/net") != os.readlink("/proc/self/ns/net")

        # The monitor has opened no database, and the recorder sees no other file of the host's.
        def has_store(pid):
            return any("incidents.db" in each for each in host.descriptors(pid).values())

        assert (has_store(monitor), has_store(own["recorder"])) == (False, True)
        root = Path(f"/proc/{own['recorder']}/root")
        assert set(os.listdir(root)) == {"etc", "proc", "srv"}
        seen = {path.parent for path in host.files_under(root / "srv")}
        assert seen == {Path(f"{root}{watched.dir}/state/incidents")}


def held_by(pid):
    """Its memory, and the files in memory that it keeps open."""
    files = [
        Path(f"/proc/{pid}/fd/{number}")
        for number, target in host.descriptors(pid).items()
        if target.startswith("/memfd:")
    ]
    return [host.memory(pid), *host.of_those_left(Path.read_bytes, files).values()]


@pytest.mark.parametrize("server", SERVERS)
def test_the_monitor_and_the_recorder_hold_no_piece_of_a_key(server):
    with Site(server, "--settings=decoys.warm = 2") as site:
        key = site.summary["tls_key"]
        search = Search(key_values(load_key(key)) + pem_values(key))
        for _ in range(2):
            with site.connect(TLS13) as connection:
                site.enter_decoy(connection)
            site.reload()
        host.wait_for(lambda: site.status()["workers"], "the workers")
        site.await_idle()
        assert search.within(host.memory(site.workers()[-1]))
        assert not search.within(*held_by(host.helper(site.controller_pid, "recorder")))
        assert not search.within(host.memory(site.controller_pid))
        # While a worker is being read, the monitor passes on a file that has its keys.
        host.wait_for(lambda: not search.within(*held_by(site.controller_pid)), "the keys to go", 5)


def alerts_of_restart(site):
    return [each for each in site.status()["alerts"] if "started again" in each["text"]]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_a_recorder_is_started_again_and_the_record_goes_on(how):
    with Site("apache", "--settings=decoys.warm = 2") as site:
        first = host.helper(site.controller_pid, "recorder")
        with Intruder(site) as staying:
            staying.run("uname -a")
            host.wait_for(lambda: site.incident(staying.connection).get("commands"), "the command")
            os.kill(first, how)
            with Intruder(site) as meanwhile:
                assert "www-data" in meanwhile.run("id")
            with site.connect() as browser:
                browser.probe(site.exploit, ["Cookie: a=b"])
            host.wait_for(lambda: alerts_of_restart(site), "the alert")
            staying.run("hostname")

        assert not host.running(first)
        told = story(site, staying.connection)
        assert {"uname -a", "hostname"} <= {each["text"] for each in told["events"]}
        assert [each["kind"] for each in told["events"]].count("attempt") == 1
        assert told["missing"] == ["what the recorder held when it died or hung"]
        assert "id" in {each["text"] for each in story(site, meanwhile.connection)["events"]}
        assert site.incident(browser)["outcome"] == "observed"
        status = site.status()
        assert status["lost_incidents"] == 0
        assert fetch(status["console"]["url"])[0] == 200
        assert_has_no_privileges(host.helper(site.controller_pid, "recorder"))


def test_what_no_recorder_can_take_is_counted():
    probes = 10_000

    def observed(_):
        with site.connect() as connection:
            return connection.probe(site.exploit).matches(site.exploit["fixed"])

    def accounted():
        status = site.status()
        counted = sum(each["count"] for each in status["counts"] if each["outcome"] == "observed")
        return counted == status["store"]["incidents"] + status["lost_incidents"] and status

    with Site("nginx", "--settings=mode = 'observe'") as site:
        os.kill(host.helper(site.controller_pid, "recorder"), signal.SIGSTOP)
        with ThreadPoolExecutor(2) as scanners:
            assert all(scanners.map(observed, range(probes)))
        host.wait_for(lambda: alerts_of_restart(site), "the next recorder")
        status = host.wait_for(accounted, "each attempt to be stored or counted")
        assert status["lost_incidents"] > 0
        assert "NOT RECORDED" in site.command("status").stdout


def test_status_says_that_the_recorder_does_not_answer(watched):
    recorder = host.helper(watched.controller_pid, "recorder")
    os.kill(recorder, signal.SIGSTOP)
    try:
        host.wait_for(lambda: host.is_stopped(recorder), "the recorder to stop")
        status = json.loads(watched.command("status", "--json").stdout)
    finally:
        os.kill(recorder, signal.SIGCONT)
    assert status["store"]["error"] == "the recorder does not answer"
    assert status["pools"][0]["server"] == "apache"


def test_a_program_watch_that_dies_is_replaced_and_the_gap_is_named(watched):
    first = host.helper(watched.controller_pid, "program-watch")
    watched.await_warm()
    with Intruder(watched) as during:
        during.run("uname -a")
        host.wait_for(lambda: watched.incident(during.connection).get("commands"), "the command")
        os.kill(first, signal.SIGKILL)
        host.wait_for(lambda: not host.running(first), "the helper to end")
        assert "www-data" in during.run("id")
    missing = story(watched, during.connection)["missing"]
    assert missing == ["the programs that were run: the helper did not finish"]

    watched.await_warm()
    with Intruder(watched) as after:
        after.run("hostname")
    told = story(watched, after.connection)
    assert "hostname" in {each["text"] for each in told["events"]}
    assert "missing" not in told


def test_files_that_a_visitor_has_locked_are_still_evidence(watched):
    with Intruder(watched) as intruder:
        intruder.run("cd /tmp; mkdir shut; echo inside >a; mv a shut/b; chmod 0 shut/b shut")
    written = [
        each["file"] for each in story(watched, intruder.connection)["events"] if "file" in each
    ]
    assert [each["size"] for each in written if each["path"] == "/tmp/shut/b"] == [7]


def test_only_the_demos_build_has_a_way_around_redaction():
    """The compiler leaves out the verifier's check where it is bypassed, and its message with it."""
    check = b"the verifier read %d of the %d bytes"
    programs = Path(__file__).parents[1] / "build/lib/kipper"
    assert check in (programs / "kipper-monitor").read_bytes()
    assert check not in (programs / "demo/kipper-monitor").read_bytes()
    for name in ("kipper-monitor", "kipper-task"):
        assert b"KIPPER_FAULT_FILE" not in (programs / name).read_bytes()
        assert b"KIPPER_FAULT_FILE" in (programs / "faults" / name).read_bytes()
