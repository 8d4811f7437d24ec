"""A throw-away Debian host with a real site from tests/sites, run as its admin would run it."""

import contextlib
import fcntl
import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import host
from harness.builds import BUILD
from harness.client import Connection, Http2Connection, tls_context
from harness.host import wait_for
from harness.leaks import images
from harness.network import inside
from harness.site import TOP, patches

ADDRESS = "198.18.0.1"
SERVICES = {"nginx": "nginx", "apache": "apache2"}
MODULES = {"nginx": "usr/lib/nginx/modules", "apache": "usr/lib/apache2/modules"}
LOADERS = {
    "nginx": ("mod-http-kipper.conf", "etc/nginx/modules-enabled"),
    "apache": ("kipper.load", "etc/apache2/mods-enabled"),
}
# As many as a controller chooses from.
UID_BLOCKS = 15


@functools.cache
def layers():
    script = TOP / "scripts/build-site-root.sh"
    return subprocess.check_output([script], text=True, timeout=3600).strip()


def admins_commands(heading):
    """The commands under one of the headings of the admins' page."""
    page = (TOP / "docs/admins.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    [commands] = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    return commands


class RealSite:
    """It starts with Debian's own server. Addresses in 198.18.0.0/15 are all its own."""

    def __init__(self, server, *scripts):
        self.server, self.service = server, SERVICES[server]
        self.patches = patches(server)
        self.visitors = 0
        with contextlib.ExitStack() as self.resources:
            self.boot()
            self.set_up(scripts)
            self.resources = self.resources.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.print_logs()
        self.resources.close()

    def boot(self):
        scratch = Path(self.resources.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        folders = {
            TOP / "tests/sites": "/setup",
            BUILD / "lib/kipper/decoy-root": "/usr/lib/kipper/decoy-root",
        }
        # Decoys' layers are made in these, which an overlay cannot hold.
        for path in ("/var/lib/kipper", "/var/tmp"):
            folders[tempfile.mkdtemp(dir=scratch)] = path
        command = [
            *(TOP / "scripts/in-site-root.sh", layers(), scratch),
            *(f"{folder}:{path}" for folder, path in folders.items()),
            # Process 1 reaps the daemons' orphans, and ends when the test does.
            *("--", "bash", "-c", "chmod 1777 /var/tmp; echo up; read -r"),
        ]
        self.starter = self.resources.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert self.starter.stdout.readline(), "the site's root did not start; its error is above"
        [self.init] = host.children(self.starter.pid)
        self.root = Path(f"/proc/{self.init}/root")

    def set_up(self, scripts):
        [other] = set(SERVICES.values()) - {self.service}
        self.run(f"""
            rm -r /etc/{other} /usr/sbin/{other}
            ip address add {ADDRESS}/15 dev lo
            echo '{ADDRESS} blog.example' >>/etc/hosts
            # Without an init system or a policy, invoke-rc.d would ignore logrotate.
            ln -s /usr/bin/true /usr/sbin/policy-rc.d
            install /setup/systemctl /usr/local/bin/""")
        for script in scripts:
            self.run(f"/setup/{script}")
        self.run(f"systemctl start {self.service}")
        self.await_workers()

    def share_uid_blocks(self):
        """Controllers agree on uids by locks in /run, and this host has its own /run. So it gets
        two blocks that the real host leaves free, for a controller and an audit, and no others."""
        granted = 0
        for index in range(UID_BLOCKS):
            name = f"run/kipper-uids-{index}.lock"
            if granted < 2 and self.lock(Path("/", name)):
                granted += 1
            else:
                assert self.lock(self.root / name)
        assert granted == 2, "too many controllers are running"

    def lock(self, path):
        file = self.resources.enter_context(path.open("a"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        self.resources.callback(path.unlink, missing_ok=True)
        return True

    def install_kipper(self, libhp=BUILD / "lib/libhp.so.1", stock=False):
        """Puts this build where the packages put it, and restarts the server. As on the admins'
        page, the module comes first. With `stock`, the server stays Debian's own."""
        self.share_uid_blocks()
        self.run(f"systemctl stop {self.service}")
        self.add_module()
        self.put("usr/bin", [BUILD / "bin/kipper"])
        self.put("usr/lib/kipper", [each for each in BUILD.glob("lib/kipper/*") if each.is_file()])
        self.put("usr/lib/x86_64-linux-gnu", [libhp])
        self.put("usr/lib/systemd/system", [TOP / "debian/kipper.service"])
        if not stock:
            self.put_honey_patched_server()
        self.resources.callback(self.run, "systemctl stop kipper")
        # A long timeout keeps a busy test machine from turning hand-offs into refusals.
        environment = {"nginx": "/etc/default/nginx", "apache": "/etc/apache2/envvars"}[self.server]
        self.run(f"""
            install -d /run/kipper
            echo 'export HP_TIMEOUT_MS=2000' >>{environment}
            systemctl start {self.service}""")
        self.await_workers()

    def put(self, folder, files):
        """Replaces files as dpkg does, so that programs which are running keep the old ones."""
        for file in files:
            (self.root / folder / file.name).unlink(missing_ok=True)
            shutil.copy(file, self.root / folder)

    def put_honey_patched_server(self):
        server = BUILD / "lib/kipper/servers" / self.server
        self.put("usr/sbin", server.glob("sbin/*"))
        self.put(MODULES["apache"], server.glob("modules/*"))

    def add_module(self):
        [module] = (BUILD / "lib/kipper/modules" / self.server).glob("*.so")
        shutil.copy(module, self.root / MODULES[self.server])
        loader, place = LOADERS[self.server]
        shutil.copy(TOP / "packaging/modules" / loader, self.root / place)

    def follow(self, heading):
        return self.run(admins_commands(heading))

    def switch_decoys_on(self, admission=""):
        """The admins' page without its checks. Returns what `kipper init` said."""
        findings = self.follow("Set up")
        settings = self.root / "etc/kipper/kipper.toml"
        settings.write_text(
            settings.read_text().replace("[admission]", f"[admission]\n{admission}")
        )
        self.run("systemctl start kipper")
        self.follow("Switch decoys on")
        self.await_warm()
        return findings

    def run(self, script):
        command = [
            *("nsenter", f"--target={self.init}", "--mount", "--net", "--ipc", "--uts", "--pid"),
            *("env", "-i", "HOME=/root", "LANG=C.UTF-8", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"),
            *("setsid", "--wait", "bash", "-ec", script),
        ]
        # Not a pipe, which a daemon would hold open.
        with tempfile.TemporaryFile("w+") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            done = subprocess.run(command, timeout=300 * host.SLOWDOWN, **streams)
            output.seek(0)
            said = output.read()
        assert done.returncode == 0, f"{script}\n{said}"
        return said

    def print_logs(self):
        print(self.run(f"tail -n 8 /var/log/{{controller,{self.service}/error}}.log || true"))

    def network(self):
        return inside(f"/proc/{self.init}/ns/net")

    def new_address(self):
        """Each is in a prefix of its own, and long enough not to turn up in memory by chance."""
        self.visitors += 1
        return f"198.19.{100 + self.visitors % 150}.{100 + self.visitors // 150}"

    def connect(self, port=443, http2=False, source=None):
        context = tls_context(protocol="h2" if http2 else "http/1.1") if port == 443 else None
        with self.network():
            kind = Http2Connection if http2 else Connection
            return kind(ADDRESS, port, context, source or self.new_address())

    def processes(self, name):
        """By their numbers on the real host."""
        return [
            pid
            for pid, facts in host.of_those_left(host.status, host.descendants(self.init)).items()
            if facts["Name"][0].startswith(name) and facts["Uid"][0] == "33"
        ]

    def workers(self):
        return self.processes(self.service)

    def await_workers(self, other_than=()):
        def replaced():
            return not any(map(host.running, other_than)) and self.workers()

        wait_for(replaced, "new workers")

    @contextlib.contextmanager
    def new_workers(self):
        """For a block that has the server replace its workers."""
        before = self.workers()
        yield
        self.await_workers(other_than=before)

    def worker_of(self, connection):
        """The process that holds the server's end of a connection."""
        listing = self.run(f"ss -Hten dst {connection.address}:{connection.port}")
        name = "socket:[" + re.search(r"ino:(\d+)", listing)[1] + "]"
        [worker] = [pid for pid, files in self.open_files().items() if name in files]
        return worker

    def open_files(self):
        """Those of each worker. Apache's come and go."""
        return host.of_those_left(lambda pid: list(host.descriptors(pid).values()), self.workers())

    def status(self):
        return json.loads(self.run("kipper status --json"))

    def await_warm(self):
        # The controller is away for a moment while it takes up new settings.
        wait_for(lambda: re.search(r"[1-9]\d* warm", self.run("kipper status || true")), "a decoy")

    def incidents(self, *filters):
        return json.loads(self.run(f"kipper incidents list --json {' '.join(filters)}"))

    def incident(self, connection):
        return wait_for(lambda: self.incidents("--source", connection.address), "the incident")[-1]

    def enter_decoy(self, connection, probe, headers=()):
        """Sends one probe, checks that a decoy answered it, and returns that decoy."""
        self.await_warm()
        answer = connection.probe(probe, headers)
        incident = self.incident(connection)
        assert incident["outcome"] == "decoy", incident.get("reason")
        assert answer.matches(probe["unfixed"]), answer
        [decoy] = [each for each in self.status()["decoys"] if each["id"] == incident["id"]]
        return decoy

    def memory_of(self, decoy):
        """The images as restored, and the memory of the running decoy."""
        running = host.memory(f"{self.init}/root/proc/{decoy['pid']}")
        return [*images(self.root / "var/tmp/images" / decoy["id"]), running]

    def files_of(self, decoy):
        """Yields the content of each."""
        root = self.root / f"proc/{decoy['pid']}/root"
        for folder, folders, names in os.walk(root):
            if folder == str(root):
                folders[:] = set(folders) - {"proc", "sys", "dev"}
            for path in (Path(folder, name) for name in names):
                if not path.is_symlink() and path.is_file():
                    yield path.read_bytes()
