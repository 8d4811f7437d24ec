"""`status`, `doctor` and `config show` say what is so. Each verdict is held against a real attack."""

import json
import os
import re
import signal

import pytest

from harness import host
from harness.lending import is_lent, lending_site, new_source
from harness.site import WITH_TRAPS, Site


def verdicts(site):
    return json.loads(site.command("status", "--json").stdout)["sites"]


def assert_no_decoy(site, why, doctors_label):
    assert [(each["reaches_decoy"], why in each["why"]) for each in verdicts(site)] == [
        (False, True)
    ]
    assert re.search(f"NO DECOY .*{why}.*\n +cure ", site.command("status").stdout)
    examined = site.command("doctor", check=False)
    assert re.search(f"{doctors_label} .*no attack would reach a decoy: .*{why}", examined.stdout)
    assert examined.returncode == (doctors_label == "FAILED")


@pytest.mark.parametrize("mode", WITH_TRAPS)
def test_a_healthy_site_says_so_before_its_first_attack(mode):
    with lending_site(mode) as site:
        site.await_warm()
        found = verdicts(site)
        assert {each["reaches_decoy"] for each in found} == {True}
        assert ("honey-patches" in found[0]["why"]) == ("module" not in mode)
        assert str(site.summary["https_port"]) in found[0]["site"]
        said = site.command("status").stdout
        assert re.search(r"reaches a decoy +through \d+ traps", said)
        assert not re.search("workers +0", said)
        assert is_lent(site.get("/.env", source=new_source()))


def test_modules_that_are_not_accepted_are_named():
    with Site("apache", "--settings=decoys.warm = 1") as site:
        stock = "LoadModule asis_module modules/mod_asis.so"
        site.write({"modules-more/mod_ours.so": (site.dir / "modules/mod_asis.so").read_bytes()})
        site.edit_server(
            lambda text: (
                text + stock.replace("modules/mod_asis", f"{site.dir}/modules-more/mod_ours")
            )
        )
        site.reload()
        host.wait_for(lambda: site.status()["problems"], "the problem")
        with site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
        assert {each["why"] for each in verdicts(site)} == {"accept_modules does not list mod_ours"}
        assert site.command("doctor", check=False).returncode == 1


def test_each_obstacle_is_named():
    with lending_site("nginx+module") as site:
        site.reconfigure(lambda text: text.replace("lend = true", "lend = false"))
        site.await_warm()
        assert not is_lent(site.get("/.env"))
        assert_no_decoy(site, "admission.lend is off", "WARNING")

        site.reconfigure(lambda text: re.sub("mode = .*", "mode = 'observe'", text, count=1))
        assert_no_decoy(site, "the mode is observe", "WARNING")

        os.kill(site.server_pid, signal.SIGTERM)
        host.wait_for(lambda: not host.running(site.server_pid), "the server to stop")
        assert_no_decoy(site, "nginx is not running", "FAILED")


def test_a_stock_server_without_the_module_and_a_site_without_a_reload():
    with lending_site("nginx+module") as site:
        site.await_warm()
        original = (site.dir / "conf/server.conf").read_text()
        new = "server { listen 127.0.0.1:9; server_name new.example; }\n    server {"
        site.edit_server(lambda text: text.replace("server {", new))
        assert [
            (each["site"], each["why"]) for each in verdicts(site) if not each["reaches_decoy"]
        ] == [("http://new.example:9", "the running nginx does not listen at 127.0.0.1:9")]
        site.edit_server(lambda _: original.replace("load_module", "#"))
        with site.restarted_server():
            assert not is_lent(site.get("/.env"))
            assert_no_decoy(site, "neither honey-patches nor", "FAILED")


def test_an_edited_file_is_not_called_in_effect():
    with Site("nginx", "--settings=mode = 'observe'\nnode = 'before'") as site:
        assert site.command("config", "show").stderr == ""
        site.config.write_text("# A comment changes nothing.\n" + site.config.read_text())
        assert site.command("config", "show").stderr == ""

        edited = site.config.read_text().replace("before", "after")
        site.config.write_text(re.sub("retention = .*", 'retention = "90d"', edited))
        shown = site.command("config", "show")
        assert "node = 'before'" in shown.stdout
        assert "has changed" in shown.stderr
        assert "has changed" in site.command("status").stdout
        assert "retention = '2160h0m0s'" in site.command("config", "show", "--file").stdout

        site.reconfigure(str)
        shown = site.command("config", "show")
        assert ("node = 'after'" in shown.stdout, shown.stderr) == (True, "")
        site.kill_controller(signal.SIGTERM)
        assert "none is in effect" in site.command("config", "show").stdout
