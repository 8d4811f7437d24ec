"""The controller's files are deleted or damaged, and nothing is lost or silent."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.host import wait_for
from harness.site import Site


@pytest.fixture
def site():
    with Site("nginx", "--settings=decoys.warm = 1") as running:
        yield running


def visit(site):
    with site.connect() as connection:
        site.enter_decoy(connection)
        return site.incident(connection)["id"]


def await_alert(site, text):
    def alerts():
        status = json.loads(site.command("status", "--json", check=False).stdout or "{}")
        return [each["text"] for each in status.get("alerts", [])]

    wait_for(lambda: any(text in alert for alert in alerts()), f"an alert about {text}", 10)


def honeytokens(site):
    return {
        each["value"] for each in json.loads(site.command("honeytokens", "export", "--json").stdout)
    }


def test_files_that_are_deleted_under_the_controller_come_back(site):
    first, seed = visit(site), (site.dir / "state/seed").read_bytes()
    names = ["run/workers.sock", "run/workers.sock.admits", "state/admin.sock", "state/seed"]
    for name in names:
        (site.dir / name).unlink(missing_ok=True)
    shutil.rmtree(site.dir / "state/incidents")
    for name in [*names, "state/incidents/incidents.db"]:
        await_alert(site, f"{name} was deleted")
    second = visit(site)
    assert [each["id"] for each in site.incidents()] == [first, second]
    assert (site.dir / "state/seed").read_bytes() == seed
    assert site.status()["problems"] == []


def test_a_file_in_the_sockets_place_is_a_lasting_problem(site):
    (site.dir / "run/other").write_text("somebody's")
    (site.dir / "run/other").rename(site.dir / "run/workers.sock")
    [problem] = wait_for(lambda: site.status().get("problems"), "the problem", 10)
    assert problem["subject"].endswith("workers.sock")
    (site.dir / "run/workers.sock").unlink()
    wait_for(lambda: not site.status()["problems"], "the cure")
    visit(site)


def test_what_went_while_the_controller_was_stopped_is_named(site):
    tokens = honeytokens(site)
    site.kill_controller(signal.SIGTERM)
    (site.dir / "state/seed").unlink()
    shutil.rmtree(site.dir / "state/incidents")
    assert honeytokens(site) == tokens
    site.start_controller()
    await_alert(site, "seed was deleted")
    await_alert(site, "earlier incidents are gone")
    assert honeytokens(site) == tokens

    site.kill_controller(signal.SIGTERM)
    for file in site.dir.glob("state/seed*"):
        file.unlink()
    site.start_controller()
    await_alert(site, "all honeytokens are new")
    assert not honeytokens(site) & tokens


@pytest.mark.parametrize("intact", [0, 4096], ids=["header", "tables"])
def test_a_damaged_store_is_set_aside_and_recording_goes_on(site, intact):
    visit(site)
    site.kill_controller(signal.SIGTERM)
    database = site.dir / "state/incidents/incidents.db"
    damaged = database.read_bytes()[:intact].ljust(database.stat().st_size, b"x")
    database.write_bytes(damaged)
    complaint = site.command("incidents", "list", check=False).stderr

    site.start_controller()
    assert "hint: the store is damaged" in complaint
    await_alert(site, "set aside")
    assert [visit(site)] == [each["id"] for each in site.incidents()]
    [folder] = database.parent.glob("set-aside-*")
    assert (folder / "incidents.db").read_bytes() == damaged
    [problem] = site.status()["problems"]
    assert str(folder) in problem["cause"]
    shutil.rmtree(folder)
    wait_for(lambda: not site.status()["problems"], "the cure")


def test_a_full_disk_is_a_problem_and_its_incidents_wait_for_room(site, tmp_path):
    folder = site.dir / "state/incidents"
    small = f'mount -t tmpfs -o size=4m none {folder} && exec {site.program} "$@"'
    site.program = tmp_path / "kipper-on-a-small-disk"
    site.program.write_text(f"#!/bin/sh\nexec unshare --mount sh -c '{small}' sh \"$@\"\n")
    site.program.chmod(0o755)
    site.reconfigure(str)
    filler = Path(f"/proc/{site.controller_pid}/root{folder}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(4 << 20))
    with site.connect() as connection:
        site.enter_decoy(connection)
    [problem] = wait_for(lambda: site.status().get("problems"), "the problem", 10)
    assert "full" in problem["cause"]
    await_alert(site, "it cannot be written")

    filler.unlink()
    wait_for(lambda: not site.status()["problems"], "the cure")
    status = site.status()
    assert (status["store"]["incidents"], status["lost_incidents"]) == (1, 0)


def test_sighup_is_caught_before_the_programs_libraries_have_started(site):
    """Go reports each package as it starts, and waits whenever the pipe is full."""
    site.kill_controller(signal.SIGTERM)
    command = [site.program, "--config", site.config, "run"]
    environment = {**site.environment, "GODEBUG": "inittrace=1"}
    small = {"stderr": subprocess.PIPE, "pipesize": 4096, "bufsize": 0}
    with subprocess.Popen(command, env=environment, **small) as controller:
        try:
            assert any(b"init net " in line for line in controller.stderr)
            os.kill(controller.pid, signal.SIGHUP)
            assert any(b"INFO ready" in line for line in controller.stderr)
            assert site.status()["pid"] == controller.pid
        finally:
            controller.terminate()
            controller.stderr.read()


def test_a_strict_umask_changes_nothing(site):
    usual = os.umask(0o077)
    try:
        site.reconfigure(str)
    finally:
        os.umask(usual)
    visit(site)


def test_the_whole_state_folder_is_deleted_and_the_store_comes_back(site):
    first = visit(site)
    site.await_idle()
    shutil.rmtree((site.dir / "state").rename(site.dir / "gone"))
    await_alert(site, "incidents.db was deleted")
    assert [each["id"] for each in site.incidents()] == [first]
