"""What decoys are built from."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import host
from harness.client import TLS13
from harness.faults import await_held
from harness.site import SERVERS, Site


def test_a_library_loaded_after_the_seal_does_not_change_the_decoys():
    """Apache loads libgcc_s when its first thread ends, at about the time that a worker registers."""

    def has_it(pid):
        return "libgcc_s" in Path(f"/proc/{pid}/maps").read_text()

    with Site("apache", "--settings=decoys.warm = 1") as site:
        host.wait_for(
            lambda: sum(host.of_those_left(has_it, site.workers()).values()) >= 2,
            "Apache to load it",
        )
        # A new controller meets the workers only now.
        site.reconfigure(str)
        with site.connect() as connection:
            site.enter_decoy(connection)
        site.await_idle()
        copied = {path.name for path in host.files_under(site.dir / "state/layers", "*.so.1")}
        assert "libhp.so.1" in copied
        assert "libgcc_s.so.1" not in copied


def upgrade(path, more_bytes):
    newer = shutil.copy(path, path.with_suffix(".new"))
    os.truncate(newer, path.stat().st_size + more_bytes)
    os.replace(newer, path)


def room_in_first_decoy(site):
    """Probes at once, and returns the free bytes and inodes of the decoy that must answer."""
    with site.connect() as connection:
        answer = connection.probe(site.exploit)
        assert answer.matches(site.exploit["unfixed"]), site.incident(connection)["reason"]
        disk = os.statvfs(f"/proc/{site.decoy(connection)['pid']}/root")
    return disk.f_bavail * disk.f_frsize, disk.f_favail


def test_large_libraries_cost_no_hand_off_and_none_of_the_intruders_disk():
    with Site("lighttpd", "--settings=decoys.warm = 1", faults=True) as site:
        usual = room_in_first_decoy(site)
        site.await_warm()
        upgrade(site.dir / "lib/libhp.so.1", usual[0] + (40 << 20))
        # So the only decoy is one from before the upgrade.
        site.fault_file.write_text("hold:warm")
        with site.restarted_server():
            host.wait_for(lambda: not site.status()["pools"][0]["warm"], "it to be outdated")
            assert room_in_first_decoy(site) == usual
            site.fault_file.unlink()

            # A new controller finds the worker, and its first decoy needs no copy of its own.
            site.reconfigure(str)
            assert site.status()["workers"] == 1
            assert room_in_first_decoy(site) == usual
            assert host.files_under(site.dir / "state/layers", "libhp.so.1")


def test_after_a_reload_an_unchanged_configuration_is_not_waited_for():
    with Site("nginx+one-worker", "--settings=decoys.warm = 1", faults=True) as site:
        site.fault_file.write_text("hold:scan hold:dump")
        site.reload()
        with site.connect() as connection, ThreadPoolExecutor() as background:
            attacking = background.submit(connection.probe, site.exploit)
            await_held(site, "dump")
            site.fault_file.unlink()
            assert attacking.result().matches(site.exploit["unfixed"])


def test_an_outdated_decoy_serves_until_its_replacement_is_warm():
    with Site("nginx", "--settings=decoys.warm = 1", faults=True) as site:
        site.fault_file.write_text("hold:warm")
        site.command("decoy", "build")
        assert site.status()["pools"][0]["warm"] == 0
        with site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["unfixed"])
        site.fault_file.unlink()


@pytest.mark.parametrize("server", SERVERS)
def test_hand_offs_go_on_after_an_upgrade(server):
    def size_in_decoy():
        with site.connect(TLS13) as connection:
            site.enter_decoy(connection)
            return os.stat(f"/proc/{site.decoy(connection)['pid']}/root{library}").st_size

    with Site(server, "--settings=decoys.warm = 1") as site:
        library = site.dir / "lib/libhp.so.1"
        old_size = library.stat().st_size
        for path in (library, *site.dir.glob("sbin/*")):
            upgrade(path, 5000)

        assert size_in_decoy() == old_size
        site.reconfigure(str)
        assert size_in_decoy() == old_size
        with site.restarted_server():
            assert [size_in_decoy() for _ in range(3)] == [old_size + 5000] * 3
