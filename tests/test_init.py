"""`kipper init` on running servers writes settings that work as they are."""

import signal
import tomllib

import pytest

from harness.site import SERVERS, Site, kipper


def init(site, *flags, **keywords):
    program = tomllib.loads(site.config.read_text())["server"][0]["executable"]
    return kipper(
        *("--config", site.dir / "etc/kipper.toml", "init", "--server", site.server),
        *("--executable", program, "--server-config", site.dir / "conf/server.conf"),
        *("--state-dir", site.dir / "state", "--event-log", site.dir / "logs/events.jsonl"),
        *flags,
        **keywords,
    )


@pytest.mark.parametrize("server", SERVERS)
def test_from_init_to_a_decoy(server):
    with Site(server, "--settings=decoys.warm = 1") as site:
        site.kill_controller(signal.SIGTERM)
        said = init(site).stdout
        assert f"{server}: honey-patched, running" in said
        assert f"key {site.summary['tls_key']}" in said
        assert "kipper audit" in said
        written = site.dir / "etc/kipper.toml"
        assert written.stat().st_mode & 0o777 == 0o600
        assert "REAL-SECRET" not in said + written.read_text()

        # Other controllers run here too, so this one needs a socket of its own and no console.
        apart = f"socket = '{site.dir}/run/workers.sock'\nconsole.listen = ''\ndecoys.warm = 1\n"
        site.reconfigure(lambda _: apart + written.read_text())
        with site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
            assert site.incident(connection)["reason"] == "the mode is observe"

        site.reconfigure(lambda text: text.replace('mode = "observe"', 'mode = "decoy"'))
        site.await_warm()
        with site.connect() as connection:
            connection.probe(site.exploit)
            assert site.incident(connection)["outcome"] == "decoy"
            assert connection.request("GET /index.html").body == site.get("/index.html").body


def test_init_loses_nothing():
    with Site("nginx", "--settings=mode = 'observe'") as site:
        written = site.dir / "etc/kipper.toml"
        assert 'mode = "observe"' in init(site, "--dry-run").stdout
        assert not written.exists()

        written.parent.mkdir()
        written.write_text("# The admin's own.\n")
        assert "--force" in init(site, check=False).stderr
        assert written.read_text() == "# The admin's own.\n"

        init(site, "--force")
        assert written.with_suffix(".toml.old").read_text() == "# The admin's own.\n"


def test_the_audit_finds_a_pid_file_behind_a_link():
    """Debian's Apache keeps it under /var/run, which is an absolute link."""
    with Site("apache", "--settings=mode = 'observe'") as site:
        (site.dir / "var-run").symlink_to(site.dir / "run")
        site.config.write_text(
            site.config.read_text().replace("/run/server.pid", "/var-run/server.pid")
        )
        assert "No leak was found" in site.command("audit").stdout
