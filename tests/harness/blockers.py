"""Debian's fail2ban and CrowdSec, with Kipper's files as they are shipped. Use them inside a network namespace."""

import contextlib
import json
import shutil
import subprocess

from harness.debian import unpacked
from harness.host import wait_for
from harness.site import TOP

SHIPPED = TOP / "packaging/integrations"
USUAL_LOG = "/var/log/kipper/events.jsonl"
USUAL_PARSERS = [
    "s00-raw/crowdsecurity/syslog-logs.yaml",
    "s02-enrich/crowdsecurity/dateparse-enrich.yaml",
    "s02-enrich/crowdsecurity/whitelists.yaml",
]
CROWDSEC = """
common: {{log_media: stdout}}
config_paths: {{config_dir: {0}, data_dir: {0}, simulation_path: {0}/simulation.yaml, hub_dir: {0}/hub, index_path: {0}/hub/.index.json}}
crowdsec_service: {{acquisition_dir: {0}/acquis.d}}
cscli: {{output: json}}
db_config: {{type: sqlite, db_path: {0}/crowdsec.db}}
api:
  client: {{credentials_path: {0}/credentials.yaml}}
  server: {{listen_uri: "127.0.0.1:8080", profiles_path: {0}/profiles.yaml}}
"""


def lay_out(name, debians, folder, log):
    """As an admin copies Kipper's folder over Debian's."""
    shutil.copytree(debians / "etc" / name, folder, symlinks=True)
    shutil.copytree(SHIPPED / name, folder, dirs_exist_ok=True)
    for file in folder.glob("*.d/kipper.*"):
        file.write_text(file.read_text().replace(USUAL_LOG, str(log)))


@contextlib.contextmanager
def daemon(command, environment, output):
    with (
        output.open("w") as file,
        subprocess.Popen(command, env=environment, stdout=file, stderr=file) as process,
    ):
        try:
            yield
        finally:
            process.terminate()
            print(output.read_text()[-3000:])


@contextlib.contextmanager
def fail2ban(folder, log, mode=None):
    """Yields a function that returns the banned addresses."""
    root, environment = unpacked("fail2ban")
    environment = {**environment, "PYTHONPATH": str(root / "usr/lib/python3/dist-packages")}
    lay_out("fail2ban", root, folder, log)
    (folder / "jail.d/defaults-debian.conf").unlink()
    (folder / "jail.local").write_text(
        f"[DEFAULT]\nbanaction = dummy[target={folder}/banned]\naction = %(banaction)s\n"
        + (f"[kipper]\nmode = {mode}\n" if mode else "")
    )
    (folder / "fail2ban.local").write_text(
        f"[Definition]\nlogtarget = STDOUT\ndbfile = None\nsocket = {folder}/socket\npidfile = {folder}/pid\n"
    )
    client = ["/usr/bin/python3", root / "usr/bin/fail2ban-client", "-c", folder]

    def ask():
        command = [*client, "get", "kipper", "banip"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    with daemon([*client, "-f", "start"], environment, folder / "output"):
        wait_for(lambda: ask().returncode == 0, "fail2ban")
        yield lambda: set(ask().stdout.split())


@contextlib.contextmanager
def crowdsec(folder, log):
    """The same of CrowdSec, beside the parsers that Debian enables for every log."""
    root, environment = unpacked("crowdsec")
    lay_out("crowdsec", root, folder, log)
    shutil.copytree(root / "usr/share/crowdsec/hub", folder / "hub")
    for parser in USUAL_PARSERS:
        stage, _, name = parser.split("/")
        (folder / "parsers" / stage).mkdir(exist_ok=True)
        (folder / "parsers" / stage / name).symlink_to(folder / "hub/parsers" / parser)
    (folder / "config.yaml").write_text(CROWDSEC.format(folder))

    def cscli(*words):
        command = [root / "usr/bin/cscli", "-c", folder / "config.yaml", *words]
        return subprocess.check_output(command, env=environment)

    cscli("machines", "add", "node", "--auto", "--file", folder / "credentials.yaml")
    output = folder / "output"
    with daemon([root / "usr/bin/crowdsec", "-c", folder / "config.yaml"], environment, output):
        wait_for(lambda: "Starting processing data" in output.read_text(), "CrowdSec")
        yield lambda: {
            decision["value"]
            for alert in json.loads(cscli("decisions", "list")) or []
            for decision in alert["decisions"]
        }
