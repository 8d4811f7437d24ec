"""Hand-offs beside ordinary traffic disturb nobody and leave nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import host
from harness.client import TLS12, TLS13
from harness.load import ordinary_traffic
from harness.site import MODES, Site

ATTACKERS = 3


def attack(site, turn):
    site.await_warm(ATTACKERS)
    with site.connect([None, TLS12, TLS13][turn % 3]) as connection:
        site.enter_decoy(connection)
        assert connection.request("GET /index.html").status == 200


def zombies(site):
    return [pid for pid in host.descendants(site.server_pid) if not host.running(pid)]


@pytest.mark.parametrize("mode", [*MODES, "nginx+checkpoint"])
def test_hand_offs_under_load(mode, leaves_nothing):
    count, templates = 500 if mode == "apache" else 200, 0 if "checkpoint" in mode else 1
    with Site(mode) as site:
        site.await_warm(8)
        idle = host.totals()
        assert all(host.added_since(leaves_nothing)[kind] for kind in ("processes", "cgroups"))
        with ordinary_traffic(site), ThreadPoolExecutor(ATTACKERS) as attackers:
            list(attackers.map(attack, [site] * count, range(count)))

        site.await_idle()
        site.await_warm(8)
        assert [each["outcome"] for each in site.await_incidents(count)] == ["decoy"] * count
        host.wait_for(lambda: host.image_folders() <= templates, "the images to go")
        host.wait_for(lambda: not zombies(site), "the workers to reap their children")
        host.await_totals(idle)
        assert "Segmentation" not in (site.dir / "logs/error.log").read_text()


def test_the_search_for_images_finds_those_of_a_stalled_hand_off():
    with Site("nginx+checkpoint", faults=True) as site, site.connect() as connection:
        site.fault_file.write_text("stall:restore")
        with ThreadPoolExecutor() as background:
            attacking = background.submit(site.enter_decoy, connection)
            assert host.wait_for(lambda: host.image_files([site.controller_pid]), "images")
            attacking.result()
