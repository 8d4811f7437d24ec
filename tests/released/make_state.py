"""Uses the last release, and keeps what it leaves. scripts/make-upgrade-fixture.sh runs this with
that release's build and harness."""

import json
import re
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

from harness.host import wait_for
from harness.intruder import Intruder
from harness.network import new_network
from harness.sinks import Rsyslog
from harness.site import Site

HERE = Path(sys.argv[0]).parent
# Without a retention, the incidents would one day be deleted as soon as a test starts.
SETTINGS = """
node = "web-1"
decoys.warm = 2
evidence.retention = "0s"
console.listen = "127.0.0.1:8741"
secrets.values = ["REAL-SECRET-of-the-release"]
"""


def visit(site, script):
    with Intruder(site, source="127.0.7.1") as intruder:
        intruder.run(script)
    site.await_idle()
    wait_for(lambda: site.incident(intruder.connection).get("ended"), "the visit's end")


def ask(site, *words):
    return json.loads(site.command(*words, "--json").stdout)


with new_network(), tempfile.TemporaryDirectory() as scratch:
    syslog = Rsyslog(Path(scratch), tls=False)
    with Site("apache", "--settings", SETTINGS + syslog.output()) as site:
        with syslog:
            visit(site, "id; echo from before >/tmp/left; getent hosts example.org")
            wait_for(lambda: site.status()["outputs"][0]["behind"] == 0, "the output")
            wait_for(lambda: "end" in [e["event"]["action"] for e in syslog.events()], "the end")
        # The output is down from here on, so it is owed these events.
        visit(site, "uname")
        with site.connect() as connection:
            connection.request("GET /icons/.%2e/.%2e/etc/passwd", headers=["Cookie: a=b"])
        site.incident(connection)
        ids = [each["id"] for each in site.incidents()]
        site.command("incidents", "hold", ids[0])
        console = site.command("console").stdout
        site.kill_controller(signal.SIGTERM)

        told = {
            "site": str(site.dir),
            "console": console,
            "last_sent": max(each["event"].get("sequence", 0) for each in syslog.events()),
            "honeytokens": ask(site, "honeytokens", "export"),
            "incidents": [ask(site, "incidents", "show", each) for each in ids],
        }
        (HERE / "told.json").write_text(json.dumps(told, indent=1) + "\n")
        # The demo writes out every default, and this one is a path in the release's checkout.
        settings = re.sub(r"base_image = .*\n", "", site.config.read_text())
        (HERE / "controller.toml").write_text(settings)
        with tarfile.open(HERE / "state.tar.xz", "w:xz") as archive:
            # The layers hold a copy of the server. A controller builds them again as it starts.
            archive.add(
                site.dir / "state",
                "state",
                filter=lambda each: None if each.name.startswith("state/layers/") else each,
            )
