"""What an admin does and sees in the machine."""

import json
import re
import time
from pathlib import Path

from harness.real_site import admins_commands
from sites import COMMON, PROBES, SITES

FIRST_UID = 0x70000000
CONSOLE_PORT = 8741
MODULE_PACKAGES = {"nginx": "libnginx-mod-http-kipper", "apache": "libapache2-mod-kipper"}
TRAP_PROBE = "https://localhost/.env"
CURL = "curl --silent --show-error --max-time 300 --cacert /etc/ssl/shop.pem"


class Admin:
    def __init__(self, guest, server):
        self.guest, self.server, self.run = guest, server, guest.run
        self.service = server.replace("apache", "apache2")
        # Decoys' processes have the server's name too.
        self.pgrep = f"pgrep --ns 1 --nslist pid -x {self.service}"
        self.packages = f"/media/ours/build/packages/{guest.suite}"

    def follow(self, heading):
        """Runs the commands under one of the page's headings, changed as it says for this server."""
        own = MODULE_PACKAGES.get(self.server)
        commands = admins_commands(heading).replace(
            f"./{MODULE_PACKAGES['nginx']}_*.deb",
            f"./{own}_*.deb" if own else "\nsudo kipper-servers install .",
        )
        return self.run(f"cd {self.packages}\n{commands}")

    def site_is_served(self):
        return "The shop" in self.run(
            f"{CURL} --retry 20 --retry-all-errors https://localhost/index.html"
        )

    def runs_honey_patched(self):
        """Looks at the processes, since a package that is installed need not be running."""
        self.guest.until(f"! ls -l $({self.pgrep} | sed 's|.*|/proc/&/exe|') | grep -c deleted")
        return "libhp" in self.run(
            f"cat /proc/$({self.pgrep} -o)/maps | awk '{{print $6}}' | sort -u | xargs"
        )

    def settings(self):
        """The server's configuration and packages, and which of those apt may remove."""
        return self.run(f"""
            find /etc/{self.service} -type f -o -type l | sort | xargs sha256sum | sha256sum
            dpkg-query -Wf '${{Package}}\\n' | grep {self.service}
            apt-mark showmanual | grep {self.service}""")

    def await_trap(self):
        self.guest.until(f"{CURL} {TRAP_PROBE} | grep DB_PASSWORD=")

    def incidents(self):
        return json.loads(self.run("kipper incidents list --json | tr -d ' \\n'"))

    def probe(self):
        """Returns the outcome of one probe over TLS. It has a new source, which no lease holds."""
        before = len(self.incidents())
        curl = f"{CURL} --ipv4 --interface 127.1.{before % 250}.1 --output /dev/null"
        self.run(f"{curl} --write-out '%{{http_code}}\\n' {PROBES[self.server]}")
        self.guest.until(
            f"[ $(kipper incidents list --json | grep -c '\"outcome\"') -gt {before} ]"
        )
        incident = self.incidents()[-1]
        assert incident["tls"]
        return incident["outcome"]


def set_up_stock_site(admin):
    admin.run(COMMON + SITES[admin.server])
    assert admin.site_is_served()
    assert not admin.runs_honey_patched()


def root_programs(admin, monitor):
    """The programs that run as root at or below the monitor. LXC takes its own out of the unit."""
    listed = admin.run("ps -e -o pid=,ppid=,ruid=,euid=,suid= | awk '$2 != 2'")
    rows = [line.split() for line in listed.splitlines()]
    family = {monitor}
    while children := {row[0] for row in rows if row[1] in family} - family:
        family |= children
    # By its program and not its name, since CRIU is started from a descriptor.
    links = " ".join(f"/proc/{pid}/exe" for pid, _, *uids in rows if pid in family and "0" in uids)
    return {Path(each).name for each in admin.run(f"readlink {links} || true").splitlines()}


def look_at_processes(admin):
    """Looks from outside at what systemd has started."""
    admin.guest.await_decoys()
    monitor = admin.run("systemctl show --value -p MainPID kipper").strip()
    assert admin.run(f"cat /proc/{monitor}/comm") == "kipper-monitor\n"
    # A task is root for its short life, and any other child for its first moments.
    deadline = time.monotonic() + 120
    while others := root_programs(admin, monitor) - {"kipper-monitor", "lxc-start", "criu"}:
        assert time.monotonic() < deadline, f"these stay root: {others}"
        time.sleep(3)

    listeners = admin.run("ss -Hltnp")
    assert f"pid={monitor}," not in listeners
    [console] = [line for line in listeners.splitlines() if f":{CONSOLE_PORT} " in line]
    [recorder] = set(re.findall(r"pid=(\d+)", console))
    lines = admin.run(f"cat /proc/{recorder}/status").splitlines()
    facts = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert facts["Name"] == ["kipper-recorder"]
    assert min(map(int, facts["Uid"] + facts["Gid"])) >= FIRST_UID
    assert {int(facts[f"Cap{kind}"][0], 16) for kind in ("Inh", "Prm", "Eff", "Amb")} == {0}
    assert facts["Seccomp"] == ["2"]
