"""What would make every hand-off fail is found before admitting, named with its cure, and cleared."""

import contextlib
import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.host import files_under, wait_for
from harness.sinks import whole_lines
from harness.site import KIPPER, TOP, Site
from harness.team import fetch


@contextlib.contextmanager
def reporting_site(mode, settings="", **keywords):
    with tempfile.TemporaryDirectory() as scratch:
        events = Path(scratch, "events.jsonl")
        settings += '\nheartbeat = "1s"\ndecoys.warm = 1\nmetrics.listen = "127.0.0.1:0"\n'
        settings += f'[[output]]\ntype = "file"\npath = "{events}"'
        with Site(mode, "--settings", settings, **keywords) as site:
            site.events = lambda: [json.loads(line) for line in whole_lines(events)]
            assert not problems(site)
            yield site


def problems(site):
    return [each for each in site.status()["problems"] if not each.get("warning")]


def assert_refused(site, cause, **keywords):
    with site.connect(**keywords) as connection:
        assert connection.probe(site.exploit).matches(site.exploit["fixed"])
        incident = site.incident(connection)
    assert incident["outcome"] == "refused"
    assert cause in incident["reason"]


def assert_named(site, cause, cure):
    """Everywhere that an admin looks, and with one alert however many attempts follow."""

    def told(action):
        texts = (each["message"] for each in site.events() if each["event"]["action"] == action)
        return [text for text in texts if cause in text and cure in text]

    [problem] = wait_for(lambda: problems(site), "the problem, before any attempt")
    assert cause in problem["cause"]
    assert cure in problem["cure"]
    for _ in range(3):
        assert_refused(site, cause)
    shown = site.command("status").stdout
    assert re.search(f"PROBLEM .*{re.escape(cause)}.*\n +cure .*{re.escape(cure)}", shown)
    assert b"\nkipper_problems 1\n" in fetch(site.status()["metrics"]["url"])[1]
    wait_for(lambda: told("heartbeat"), "a heartbeat that names it")
    assert len(told("alert")) == 1


def assert_cleared(site):
    wait_for(lambda: not problems(site), "the problem to clear")
    with site.connect() as connection:
        site.enter_decoy(connection)


@pytest.fixture
def listed(tmp_path):
    path = tmp_path / "listed"
    path.write_text("a-listed-secret\n")
    return path


@pytest.mark.parametrize("mode", ["nginx", "apache+prefork", "lighttpd"])
def test_a_listed_secrets_file_is_removed(mode, listed):
    with reporting_site(mode, f'secrets.files = ["{listed}"]') as site:
        aside = listed.rename(listed.with_suffix(".aside"))
        site.reload()
        assert_refused(site, str(listed))
        assert_named(site, str(listed), "put that file right")
        assert site.count("failed") == 0
        aside.rename(listed)
        assert_cleared(site)


def test_a_controller_starts_with_a_problem_and_doctor_names_it(listed):
    with reporting_site("nginx", f'secrets.files = ["{listed}"]') as site:
        aside = listed.rename(listed.with_suffix(".aside"))
        site.reconfigure(str)
        assert_named(site, str(listed), "put that file right")
        examined = site.command("doctor", check=False)
        assert examined.returncode == 1
        assert re.search(f"FAILED  nginx hand-offs: .*{listed}.*\n +cure: put", examined.stdout)
        aside.rename(listed)
        assert_cleared(site)
        assert "controller has no problem" in site.command("doctor", check=False).stdout


def test_too_many_secrets():
    entries = "".join(f"key-{number} 1;\n" for number in range(250_001))
    table = f"map_hash_max_size 524288; map_hash_bucket_size 256; map $http_x_api_key $known {{\n{entries}}}\n"
    with reporting_site("nginx") as site:
        site.edit_server(lambda text: text.replace("sendfile on;", table + "sendfile on;"))
        site.reload()
        assert_named(site, "over 250,000 credentials", "reload the server")
        # These workers still hold the keys, so editing the file is not enough.
        site.edit_server(lambda text: text.replace(table, ""))
        assert_refused(site, "over 250,000 credentials")
        site.reload()
        assert_cleared(site)


def test_a_configuration_that_the_server_cannot_read():
    with reporting_site("apache") as site:
        mistake = "NoSuchDirective 'a-quoted-secret'\n"
        site.edit_server(lambda text: text + mistake)
        site.reconfigure(str)
        assert_named(site, "apache cannot read its configuration", "put that file right")
        assert re.search(r"line \d+ of .*server.conf", problems(site)[0]["cause"])
        assert "a-quoted-secret" not in str(problems(site))
        site.edit_server(lambda text: text.replace(mistake, ""))
        assert_cleared(site)


def test_a_module_that_is_not_accepted():
    with reporting_site("lighttpd") as site:
        shutil.copy(
            TOP / "build/lib/kipper/servers/lighttpd/modules/mod_status.so", site.dir / "modules"
        )
        site.edit_server(lambda text: text + 'server.modules += ("mod_status")\n')
        site.reload()
        assert_named(site, "accept_modules does not list mod_status", "kipper audit")
        site.reconfigure(str)
        assert "mod_status" in problems(site)[0]["cause"]
        site.reconfigure(
            lambda text: re.sub("accept_modules = .*", "accept_modules = ['mod_status']", text)
        )
        assert_cleared(site)


def shared_zones(count):
    return "".join(f"limit_conn_zone $binary_remote_addr zone=z{n}:32k;\n" for n in range(count))


def test_three_hundred_zones_are_no_problem():
    with reporting_site("nginx") as site:
        site.edit_server(lambda text: text.replace("sendfile on;", shared_zones(300)))
        site.reload()
        wait_for(lambda: site.next_method() == "prepared", "a prepared hand-off")
        assert site.status()["problems"] == []


def test_a_worker_that_could_not_seal():
    zones = shared_zones(4100)
    with reporting_site("nginx") as site:
        site.edit_server(lambda text: text.replace("sendfile on;", zones + "sendfile on;"))
        site.reload()
        assert_named(site, "one of libhp's limits", "restart the server")
        site.reconfigure(str)
        assert "4,096 shared zones" in problems(site)[0]["cause"]
        site.edit_server(lambda text: text.replace(zones, ""))
        with site.restarted_server():
            assert_cleared(site)
            assert site.status()["problems"] == []


def test_a_baseline_that_does_not_fit_in_a_decoy():
    ballast = "".join(f"/{number:0100} {number};\n" for number in range(100_000))
    with reporting_site("nginx+one-worker", "decoys.memory_mb = 32") as site:
        (site.dir / "conf/ballast").write_text(ballast)
        table = "map_hash_max_size 999999; map_hash_bucket_size 1024;"
        table += "".join(f"map $uri $m{n} {{ include ballast; }}\n" for n in range(2))
        site.edit_server(lambda text: text.replace("sendfile on;", table + "sendfile on;"))
        site.reload()
        assert_named(site, "does not fit in a decoy's memory", "decoys.memory_mb")


def test_a_baseline_that_cannot_be_cleaned():
    with reporting_site("nginx", faults=True) as site:
        site.fault_file.write_text("spoil-baseline")
        site.reload()
        wait_for(lambda: site.status()["workers"] == 0 and problems(site), "the new workers")
        assert_named(site, "cleaning the baseline", "restart the server")
        site.fault_file.unlink()
        assert_cleared(site)


@pytest.mark.parametrize(
    ("part", "cause", "cure"),
    [
        ("criu", "CRIU is missing", "install Kipper's packages again"),
        ("decoy-root", "is not a root file system", "kipper-decoy-root"),
    ],
)
def test_a_part_of_kipper_is_missing(part, cause, cure, tmp_path):
    (tmp_path / "bin").mkdir()
    parts = tmp_path / "lib/kipper"
    parts.mkdir(parents=True)
    for each in (TOP / "build/lib/kipper").iterdir():
        # The programs find the other parts from their own paths.
        if each.name.startswith("kipper-"):
            shutil.copy(each, parts)
        else:
            (parts / each.name).symlink_to(each)
    with reporting_site("lighttpd") as site:
        site.program = shutil.copy(KIPPER, tmp_path / "bin")
        aside = (parts / part).rename(tmp_path / "aside")
        site.reconfigure(lambda text: re.sub("base_image = .*", "", text))
        assert_named(site, cause, cure)
        aside.rename(parts / part)
        assert_cleared(site)


def test_the_decoys_files_go_while_the_controller_runs(tmp_path):
    base = tmp_path / "base"
    base.symlink_to(TOP / "build/lib/kipper/decoy-root")
    with reporting_site("lighttpd", f'decoys.base_image = "{base}"') as site:
        aside = base.rename(tmp_path / "aside")
        assert_named(site, "is not a root file system", "kipper-decoy-root")
        aside.rename(base)
        assert_cleared(site)

        site.await_warm()
        layers = site.dir / "state/layers"
        shutil.rmtree(layers.rename(site.dir / "state/removed"))
        wait_for(lambda: files_under(layers, "libhp.so.1"), "the layers to be built again")
        assert_cleared(site)


def test_hand_offs_that_keep_failing_are_paused_until_a_rearm():
    def fail(**keywords):
        site.await_warm()
        with site.connect(**keywords) as connection:
            assert connection.probe(site.exploit).status == 0
            assert site.incident(connection)["outcome"] == "failed"

    with reporting_site("nginx+checkpoint", faults=True) as site:
        site.fault_file.write_text("unknown-image")
        for _ in range(3):
            fail()
        site.await_warm()
        assert_named(site, "hand-offs keep failing", "kipper rearm")
        assert "unknown type" in problems(site)[0]["cause"]
        # One source alone cannot pause hand-offs for the others.
        fail(source="127.0.0.2")
        site.await_warm()
        assert_refused(site, "hand-offs keep failing", source="127.0.0.3")
        site.fault_file.unlink()
        site.command("rearm")
        assert_cleared(site)


def test_an_attempt_that_the_worker_gave_up_costs_no_allowance():
    with Site("lighttpd", "--settings=admission.total_per_minute = 1", timeout_ms=300) as site:
        with site.stopped_controller(), site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
        assert site.incident(connection)["reason"] == "the worker stopped waiting"
        with site.connect() as connection:
            site.enter_decoy(connection)
        site.await_warm()
        assert_refused(site, "over their rate limit")
