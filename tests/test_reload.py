"""SIGHUP makes the controller read its configuration again, and never ends it."""

import contextlib
import os
import shutil
import signal

import pytest

from harness.host import running, wait_for
from harness.site import TOP, Site


@pytest.fixture(scope="module")
def site():
    with Site("lighttpd", "--settings=decoys.warm = 1") as started:
        yield started


def reload(site, text, message):
    log = site.dir / "logs/controller.log"
    before = log.read_text().count(message)
    site.config.write_text(text)
    os.kill(site.controller_pid, signal.SIGHUP)
    wait_for(lambda: log.read_text().count(message) > before, message)
    return log.read_text()


def await_mode(site, mode):
    def reached():
        with contextlib.suppress(OSError):
            return site.status()["mode"] == mode

    wait_for(reached, f"{mode} mode")
    assert site.status()["pid"] == site.controller_pid


def test_unchanged_or_bad_settings_end_no_decoy(site):
    original = site.config.read_text()
    with site.connect() as connection:
        site.enter_decoy(connection)
        decoy = site.decoy(connection)
        reload(site, "# Only a comment is new.\n" + original, "the settings are unchanged")
        log = reload(site, "mdoe = 'observe'\n" + original, "keeping the old settings")
        site.config.write_text(original)
        assert "line 1: unknown key" in log
        assert running(decoy["pid"])
        assert connection.probe(site.exploit).matches(site.exploit["unfixed"])


def test_new_settings_take_effect(site):
    original = site.config.read_text()
    reload(site, original.replace("mode = 'decoy'", "mode = 'observe'"), "starting again")
    await_mode(site, "observe")
    with site.connect() as connection:
        assert connection.probe(site.exploit).matches(site.exploit["fixed"])
        assert site.incident(connection)["outcome"] == "observed"

    reload(site, original, "starting again")
    await_mode(site, "decoy")
    with site.connect() as connection:
        site.enter_decoy(connection)


@pytest.mark.parametrize(("right", "wrong"), [("www-data", "no-such-user"), ("/www", "/no-such")])
def test_settings_that_cannot_start_give_way_to_the_old_ones(site, right, wrong):
    original = site.config.read_text()
    log = reload(site, original.replace(f"{right}'", f"{wrong}'"), "going back")
    site.config.write_text(original)
    assert wrong in log.split("going back")[-1]
    await_mode(site, "decoy")
    with site.connect() as connection:
        site.enter_decoy(connection)


def test_a_stock_server_raises_an_alert(site):
    program = site.dir / "sbin/lighttpd"
    assert not site.status()["alerts"]
    shutil.copy(TOP / "build/lib/kipper/servers/lighttpd-stock/sbin/lighttpd", f"{program}.new")
    os.replace(f"{program}.new", program)
    [alert] = wait_for(lambda: site.status()["alerts"], "the alert")
    assert "the honey-patches are gone from lighttpd" in str(alert)


@pytest.mark.parametrize("mode", ["apache", "apache+worker", "apache+prefork"])
def test_a_worker_that_exits_right_after_letting_go_still_leaves_a_decoy(mode):
    with Site(mode, "--include=MaxConnectionsPerChild 1") as site:
        for _ in range(5):
            with site.connect() as connection:
                site.enter_decoy(connection)
