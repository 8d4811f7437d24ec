"""When redaction goes wrong nothing is restored, and raw dumps never last."""

import math
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import host
from harness.client import TLS13
from harness.faults import await_held, restored_servers
from harness.leaks import Crowd, images, load_key, search_for
from harness.site import BY_CHECKPOINT, SERVERS, Site

UNKNOWN = {
    "unknown-image": "unknown type",
    "unknown-descriptor": "descriptor of type PIPE",
    "unknown-mapping": "did not start with",
}


@pytest.fixture(scope="module", params=SERVERS + BY_CHECKPOINT)
def site(request):
    with Site(request.param, "--settings=decoys.warm = 2", faults=True) as running:
        yield running


@pytest.fixture(scope="module", params=BY_CHECKPOINT)
def dumping_site(request):
    with Site(request.param, "--settings=decoys.warm = 2", faults=True) as running:
        yield running


def failed_attempt(site, fault):
    site.await_warm()
    site.fault_file.write_text(fault)
    with site.connect(TLS13) as connection:
        assert connection.probe(site.exploit).status == 0
        incident = site.incident(connection)
    site.fault_file.unlink()
    assert incident["outcome"] == "failed"
    assert "restore" not in [stage["name"] for stage in incident["stages"]]
    return incident


@pytest.mark.parametrize("fault", UNKNOWN)
def test_anything_unknown_stops_that_restore_only(dumping_site, fault):
    site = dumping_site
    assert UNKNOWN[fault] in failed_attempt(site, fault)["reason"]
    with site.connect() as connection:
        site.enter_decoy(connection)


def test_a_leaked_key_disarms_hand_offs_until_an_admin_rearms_them(site):
    assert "found key material" in failed_attempt(site, "leak-key")["reason"]
    for _ in ("before a restart", "after it"):
        assert "DISARMED" in site.command("status").stdout
        with site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
            assert site.incident(connection)["reason"] == "hand-offs are disarmed"
        site.reconfigure(str)
    site.command("rearm")
    with site.connect() as connection:
        site.enter_decoy(connection)


def test_a_template_with_a_key_in_it_reaches_no_decoy_and_disarms_hand_offs():
    with Site("nginx", "--settings=decoys.warm = 1", faults=True) as site:
        assert restored_servers(site)
        site.fault_file.write_text("leak-key")
        site.reconfigure(str)
        site.await_warm()
        assert "the template of nginx: the verifier found key" in site.command("status").stdout
        assert not restored_servers(site)
        with site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
            assert site.incident(connection)["reason"] == "hand-offs are disarmed"


def test_nothing_that_follows_from_a_public_key_disarms_hand_offs():
    with Site("nginx") as site:
        private = load_key(site.dir / "conf/key.pem").private_numbers()
        n, e = private.public_numbers.n, private.public_numbers.e
        # A visitor could try each value of these two small numbers in turn.
        shared = math.gcd(private.p - 1, private.q - 1)
        multiple = (e * private.d - 1) * shared // ((private.p - 1) * (private.q - 1))
        size = n.bit_length() // 8
        guess = (multiple * n // (e * shared)).to_bytes(size, "big")
        exponent = private.d.to_bytes(size, "big")
        assert guess[:64] == exponent[:64]

        with site.connect() as connection:
            connection.probe({**site.exploit, "body": guess})
            assert site.incident(connection)["outcome"] == "decoy"
        site.await_warm()
        with site.connect() as connection:
            connection.probe({**site.exploit, "body": exponent})
            assert "found key material" in site.incident(connection)["reason"]


def test_raw_dumps_are_on_a_private_tmpfs_and_die_with_the_controller(dumping_site):
    site = dumping_site
    # An earlier decoy's redacted images would pass for the raw dump.
    host.wait_for(lambda: not host.image_files([site.controller_pid]), "earlier images to go")
    site.await_warm()
    site.fault_file.write_text("hold:redact")
    with site.connect(TLS13) as connection, ThreadPoolExecutor() as background:
        attacking = background.submit(connection.probe, site.exploit)
        await_held(site, "redact")
        reachable = host.image_files([site.controller_pid])
        [folder] = {image.parent for image in reachable if image.name == "inventory.img"}
        facts, device = (
            folder.stat(),
            f" {os.major(folder.stat().st_dev)}:{os.minor(folder.stat().st_dev)} ",
        )
        assert (facts.st_uid, facts.st_mode & 0o777) == (0, 0o700)
        assert subprocess.check_output(["stat", "-fc%T", f"{folder}/"]) == b"tmpfs\n"
        assert device not in Path(f"/proc/{site.controller_pid}/mountinfo").read_text()
        site.kill_controller()
        assert attacking.result().status == 0
    site.fault_file.unlink()

    everyone = [entry.name for entry in Path("/proc").glob("[0-9]*")]
    host.wait_for(lambda: not host.image_files(everyone), "the dump to go")
    site.start_controller()
    assert not host.files_under(site.dir, "*.img")


def test_only_the_demos_flag_switches_redaction_off(site):
    assert "only `kipper demo`" in site.command("run", "--no-redaction", check=False).stderr


@pytest.mark.parametrize("mode", ["nginx+one-worker", "apache+prefork", "lighttpd"])
def test_without_redaction_the_images_leak(mode, tmp_path):
    with Site(mode, "--no-redaction", "--keep-images", tmp_path) as site, Crowd(site) as crowd:
        crowd.pass_through(20)
        with site.connect(TLS13) as connection:
            site.enter_decoy(connection)
            found = search_for(site, crowd).within(*images(tmp_path / site.decoy(connection)["id"]))
        assert "key p" in found
