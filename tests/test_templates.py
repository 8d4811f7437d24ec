"""A decoy is restored before the attack, and the checkpoint method serves when it is not."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import host
from harness.faults import restored_servers
from harness.leaks import Search, key_values, load_key
from harness.site import BY_CHECKPOINT, MODES, RELOAD, SERVERS, Site

MARK = "the-attackers-own-header"


def parked_templates(site):
    """They are orphans, so only their program shows whose they are."""
    everyone = [int(entry.name) for entry in host.matching("/proc/[0-9]*")]
    names = host.of_those_left(lambda pid: host.status(pid)["Name"], everyone)
    named = [pid for pid, name in names.items() if name == ["hp-template"]]
    programs = host.of_those_left(lambda pid: os.readlink(f"/proc/{pid}/exe"), named)
    own = {pid for pid, program in programs.items() if program.startswith(f"{site.dir}/")}
    return own - set(host.descendants(site.controller_pid))


def await_prepared(site):
    host.wait_for(lambda: site.next_method() == "prepared", "a prepared hand-off")


@pytest.mark.parametrize("mode", MODES)
def test_the_process_that_answers_was_there_before_the_attack(mode, tmp_path):
    with Site(mode, "--settings=decoys.warm = 1", "--keep-images", tmp_path) as site:
        [waiting] = restored_servers(site)
        with site.connect() as connection:
            assert connection.probe(site.exploit, [f"X-Mark: {MARK}"]).status
            assert site.decoy(connection)["pid"] == waiting
            incident = site.incident(connection)
        assert (incident["outcome"], incident["method"]) == ("decoy", "prepared")
        assert "prepared" in site.command("incidents", "show", incident["id"]).stdout

        search, kept = Search([("mark", MARK.encode())]), tmp_path / incident["id"]
        holders = [file.name for file in kept.iterdir() if search.within(file.read_bytes())]
        assert holders == ["pages-difference.img"]
        assert str(site.dir).encode() in (kept / "pages-1.img").read_bytes()


@pytest.mark.parametrize("mode", BY_CHECKPOINT)
def test_the_checkpoint_method_restores_nothing_ahead(mode):
    with Site(mode, "--settings=decoys.warm = 1") as site:
        assert not restored_servers(site)
        assert site.next_method() == "checkpoint"


@pytest.mark.parametrize("server", SERVERS)
def test_a_server_has_one_template_which_outlasts_controllers_and_ends_with_it(server):
    with Site(server, "--settings=decoys.warm = 1") as site:
        [first] = parked_templates(site)
        keys = Search(key_values(load_key(site.summary["tls_key"])))
        assert keys.within(host.memory(site.server_pid))
        assert keys.within(host.memory(first)) == set()
        site.reconfigure(str)
        assert site.next_method() == "prepared"

        site.reload()
        await_prepared(site)
        host.wait_for(lambda: not host.running(first), "the old template to end")
        [second] = parked_templates(site)
        os.kill(site.server_pid, signal.SIGTERM)
        host.wait_for(lambda: not host.running(second), "the template to end with the server")


def slowness(site):
    return [each for each in site.status()["problems"] if "there is no template" in each["cause"]]


def test_without_its_template_a_server_is_checkpointed_until_a_reload():
    with Site("nginx", "--settings=decoys.warm = 1") as site:
        [template] = parked_templates(site)
        os.kill(template, signal.SIGKILL)
        assert site.next_method() == "prepared"

        site.reconfigure(str)
        [warning] = host.wait_for(lambda: slowness(site), "the warning")
        assert (warning["warning"], warning["cure"]) == (True, "reload the server")
        assert site.next_method() == "checkpoint"
        site.reload()
        await_prepared(site)
        host.wait_for(lambda: not slowness(site), "the warning to clear")


def test_a_template_that_the_redactor_refuses_is_tried_again():
    with Site("nginx", "--settings=decoys.warm = 1", faults=True) as site:
        site.fault_file.write_text("unknown-image")
        site.reconfigure(str)
        [warning] = host.wait_for(lambda: slowness(site), "the warning")
        assert "unknown type" in warning["cause"]
        assert not restored_servers(site)
        site.fault_file.unlink()
        await_prepared(site)


def test_no_hand_off_is_closed_while_workers_come_and_go():
    """`make test-long` runs this with 1,000."""
    wanted, done = int(os.environ.get("KIPPER_HANDOFFS", 150)), threading.Event()

    def churn():
        turns = 0
        while not done.wait(0.01):
            turns += 1
            if turns % 200 == 50:
                os.kill(site.server_pid, RELOAD["apache"])
            assert site.get("/index.html").status == 200
        return (turns + 150) // 200

    with (
        Site("apache+prefork", "--include=MaxConnectionsPerChild 5") as site,
        ThreadPoolExecutor() as background,
    ):
        churning, moved, refused = background.submit(churn), 0, 0
        try:
            while moved < wanted and refused < wanted:
                site.await_warm()
                with site.connect() as connection:
                    answer = connection.probe(site.exploit)
                    worked = answer.matches(site.exploit["unfixed"])
                    assert worked or answer.matches(site.exploit["fixed"]), site.incidents()[-3:]
                moved, refused = moved + worked, refused + (not worked)
        finally:
            done.set()
        methods = [each["method"] for each in site.await_incidents(moved, "--outcome=decoy")]
        print(f"{moved} moved, {methods.count('prepared')} prepared, {refused} refused,", end=" ")
        print(churning.result(), "reloads")
        assert churning.result() > 0
        assert (moved, site.count("failed")) == (wanted, 0)
