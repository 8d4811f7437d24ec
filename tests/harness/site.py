"""A running `kipper demo --serve`, and the ways that tests look into it."""

import contextlib
import http.client
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
from datetime import datetime
from pathlib import Path

from harness import host
from harness.builds import WATCH_WRITES, WriteLog, faults_among, kipper_with
from harness.client import Connection, Http2Connection, tls_context
from harness.host import wait_for

TOP = Path(__file__).resolve().parents[2]
KIPPER = TOP / "build/bin/kipper"
KIPPER_WITH_FAULTS = TOP / "build/bin/kipper-faults"

# Each server in each way that admins run it, as SERVER[+VARIANT...].
MODES = [
    "nginx",
    "nginx+private-mounts",
    "apache",
    "apache+cgi+private-mounts",
    "apache+worker",
    "apache+prefork",
    "lighttpd",
    "lighttpd+workers+private-mounts",
]
SERVERS = ["nginx", "apache", "lighttpd"]
# The honey-patched servers, and the stock ones with Kipper's module.
WITH_TRAPS = [*SERVERS, "nginx+module", "apache+module"]
# Not a variant of the demo's, but a setting of the controller's.
BY_CHECKPOINT = [f"{server}+checkpoint" for server in SERVERS]
HEADLINE = {"nginx": "CVE-2017-7529", "apache": "CVE-2021-41773", "lighttpd": "CVE-2018-19052"}
RELOAD = {"nginx": signal.SIGHUP, "apache": signal.SIGUSR1, "lighttpd": signal.SIGUSR1}
REOPEN_LOGS = {"nginx": signal.SIGUSR1, "apache": signal.SIGUSR1, "lighttpd": signal.SIGHUP}


def kipper(*arguments, check=True):
    done = subprocess.run(
        [KIPPER, *map(str, arguments)], capture_output=True, text=True, timeout=300
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def patches(server):
    listed = json.loads(kipper("patches", "list", "--json").stdout)
    return {patch["id"]: patch for patch in listed if patch["server"] == server}


def nginx_has(module):
    stock = TOP / "build/lib/kipper/servers/nginx-stock/sbin/nginx"
    done = subprocess.run([stock, "-V"], capture_output=True, text=True, check=True)
    return f"--with-{module}" in done.stderr


class Site:
    def __init__(
        self, mode, *flags, faults=False, timeout_ms=2000, library=None, lend=False, traps=None
    ):
        """A long timeout keeps a busy test machine from turning hand-offs into refusals. Without
        lending, each connection that moves has a decoy and an incident of its own. Traps go with
        lending, unless they are named."""
        self.server, *self.variants = mode.split("+")
        self.patches = patches(self.server)
        self.exploit = self.patches[HEADLINE[self.server]]["probes"][0]
        self.scratch = tempfile.TemporaryDirectory()
        self.fault_file = Path(self.scratch.name, "fault")
        self.program = KIPPER_WITH_FAULTS if faults else KIPPER
        if library:
            self.program = kipper_with(library)
        self.environment = {**os.environ, "KIPPER_FAULT_FILE": str(self.fault_file)}
        if timeout_ms:
            self.environment["HP_TIMEOUT_MS"] = str(timeout_ms)
        self.own_controller = None
        command = [self.program, "demo", "--serve", "--server", self.server]
        features = {"admission.lend": lend, "traps.enabled": lend if traps is None else traps}
        command += [
            *(f"--settings={key} = false" for key, on in features.items() if not on),
            *flags,
        ]
        if host.SLOWDOWN > 1:
            command.append('--settings=deadlines = { stage = "1m", container_start = "5m" }')
        command += [
            "--settings=decoys.handoff = 'checkpoint'"
            if each == "checkpoint"
            else f"--variant={each}"
            for each in self.variants
        ]
        self.demo = subprocess.Popen(command, stdout=subprocess.PIPE, env=self.environment)
        line = select.select([self.demo.stdout], [], [], 330)[0] and self.demo.stdout.readline()
        if not line:
            self.close()
            raise AssertionError("the demo did not start; its error is above")
        self.summary = json.loads(line)
        self.dir = Path(self.summary["site"])
        self.config = Path(self.summary["config"])
        self.server_pid = self.summary["server_pid"]
        self.controller_pid = self.summary["controller_pid"]
        self.writes = WriteLog(self.dir / "lib/libhp.so.1") if library == WATCH_WRITES else None

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.print_logs()
        foreign_writes = faults_among(self.writes.lines()) if self.writes and not failure else []
        self.close()
        assert not foreign_writes, foreign_writes[:20]

    def print_logs(self):
        for name in ("error.log", "controller.log"):
            with contextlib.suppress(FileNotFoundError):
                print(f"--- {name}\n{(self.dir / 'logs' / name).read_text()[-3000:]}")

    def close(self):
        # A controller that is held at a stage could not stop.
        self.fault_file.unlink(missing_ok=True)
        for process in (self.own_controller, self.demo):
            if process:
                process.terminate()
                process.wait(60)
        self.demo.stdout.close()
        self.scratch.cleanup()

    def connect(self, tls=None, address="127.0.0.1", http2=False, **keywords):
        """`tls` is a version, or a context."""
        if http2 or isinstance(tls, int):
            tls = tls_context(*[tls] if tls else [], protocol="h2" if http2 else "http/1.1")
        port = self.summary["https_port" if tls else "http_port"]
        return (Http2Connection if http2 else Connection)(address, port, tls, **keywords)

    def get(self, path, **keywords):
        with self.connect(**keywords) as connection:
            return connection.request(f"GET {path}")

    def status(self):
        """Asks the controller directly, which is much quicker than running the command."""
        with contextlib.closing(http.client.HTTPConnection("controller")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(20)
            connection.sock.connect(str(self.dir / "state/admin.sock"))
            connection.request("GET", "/status")
            return json.load(connection.getresponse())

    def count(self, outcome):
        return sum(each["count"] for each in self.status()["counts"] if each["outcome"] == outcome)

    def await_count(self, outcome, wanted):
        """A client can have its answer before the controller has counted the attempt."""
        wait_for(lambda: self.count(outcome) >= wanted, f"{wanted} to be counted as {outcome}")
        assert self.count(outcome) == wanted

    def await_warm(self, count=1):
        wait_for(lambda: self.status()["pools"][0]["warm"] >= count, "a warm decoy")

    def await_idle(self):
        wait_for(lambda: self.status()["pools"][0]["in_use"] == 0, "the decoys to end")

    def command(self, *arguments, **keywords):
        return kipper("--config", self.config, *arguments, **keywords)

    def incidents(self, *filters):
        return json.loads(self.command("incidents", "list", "--json", *filters).stdout)

    def await_incidents(self, count, *filters):
        """The store is written in the background."""
        wait_for(lambda: len(self.incidents(*filters)) >= count, f"{count} incidents")
        return self.incidents(*filters)

    def incidents_of(self, connection):
        """An earlier connection may have had the same port."""
        return [
            each
            for each in self.incidents("--last=20", "--source", connection.address)
            if each["source_port"] == connection.port
            and datetime.fromisoformat(each["time"]) >= connection.opened
        ]

    def incident(self, connection):
        return wait_for(lambda: self.incidents_of(connection), "the incident")[-1]

    def decoy(self, connection):
        """The decoy that is serving an open connection."""

        def find():
            active = self.status()["decoys"]
            return [each for each in active if each["source_port"] == connection.port]

        return wait_for(find, "the connection's decoy", timeout=5)[0]

    def enter_decoy(self, connection):
        """Sends the server's main exploit, and checks that a decoy answered it."""
        self.await_warm()
        answer = connection.probe(self.exploit)
        assert answer.matches(self.exploit["unfixed"]), f"{answer} {self.status()['counts']}"
        return answer

    def next_method(self):
        """That of one more hand-off."""
        with self.connect() as connection:
            self.enter_decoy(connection)
            return self.incident(connection)["method"]

    def workers(self):
        # A single lighttpd has children too: CGI scripts, and forks that are being handed off.
        if self.server == "lighttpd" and "workers" not in self.variants:
            return [self.server_pid]
        return host.children(self.server_pid)

    def reload(self):
        def program_of(pid):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                return Path(f"/proc/{pid}/auxv").read_bytes()

        def pipes_of(pid):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                return {each for each in host.descriptors(pid).values() if "pipe:" in each}
            return set()

        def replaced():
            # By pid, because the kernel's list of children skips some while others are ending.
            if any(program and program_of(pid) == program for pid, program in before.items()):
                return False
            # The signal wakes Apache's master, which may start one more worker before it obeys.
            # That one has the pipe by which its generation is told to end.
            old_pipes = pipes_before - pipes_of(self.server_pid)
            if self.server == "apache" and any(old_pipes & pipes_of(w) for w in self.workers()):
                return False
            with contextlib.suppress(OSError):
                return self.get("/index.html").status == 200

        before = {pid: program_of(pid) for pid in self.workers()}
        pipes_before = pipes_of(self.server_pid)
        os.kill(self.server_pid, RELOAD[self.server])
        wait_for(replaced, "new workers")

    def rotate_logs(self):
        """As Debian's logrotate files do. Apache's reloads it, and its old workers may live on."""

        def files_of(pid):
            return set(host.descriptors(pid).values())

        def reopened():
            # An old worker accepts until it closes the master's sockets, and then hangs up early.
            sockets = {each for each in files_of(self.server_pid) if each.startswith("socket:")}
            workers = host.of_those_left(files_of, {*before, *self.workers()}).values()
            listening = [files for files in workers if files & sockets]
            return listening and all(str(log) in files for files in listening)

        before = self.workers()
        log = self.dir / "logs/access.log"
        log.replace(log.with_suffix(".1"))
        log.touch()
        shutil.chown(log, "www-data")
        os.kill(self.server_pid, REOPEN_LOGS[self.server])
        wait_for(reopened, "the new log to be opened")

    @contextlib.contextmanager
    def restarted_server(self, **variables):
        """Stops the server, and runs it again as a new process."""
        line = {
            "nginx": ["nginx", "-g", "daemon off;", "-c"],
            "apache": ["apache2", "-DFOREGROUND", "-f"],
            "lighttpd": ["lighttpd", "-D", "-m", self.dir / "modules", "-f"],
        }[self.server]
        command = [self.dir / "sbin" / line[0], *line[1:], self.dir / "conf/server.conf"]
        environment = {
            "LD_LIBRARY_PATH": f"{self.dir}/lib",
            "HP_SOCKET": f"{self.dir}/run/workers.sock",
            "HP_TIMEOUT_MS": self.environment["HP_TIMEOUT_MS"],
            **variables,
        }

        def answers():
            with contextlib.suppress(OSError):
                return self.get("/index.html").status == 200

        os.kill(self.server_pid, signal.SIGTERM)
        wait_for(lambda: not host.running(self.server_pid), "the server to stop")
        with subprocess.Popen(command, env=environment, start_new_session=True) as server:
            try:
                wait_for(answers, "the server to start")
                self.server_pid = server.pid
                yield
            finally:
                server.terminate()

    def kill_controller(self, how=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.controller_pid, how)
        wait_for(lambda: not host.running(self.controller_pid), "the controller to end")
        if self.own_controller:
            self.own_controller.wait()

    @contextlib.contextmanager
    def stopped_controller(self):
        os.kill(self.controller_pid, signal.SIGSTOP)
        try:
            wait_for(lambda: host.is_stopped(self.controller_pid), "the controller to stop")
            yield
        finally:
            os.kill(self.controller_pid, signal.SIGCONT)

    def start_controller(self):
        def ready():
            assert self.own_controller.poll() is None, "the controller has ended"
            with contextlib.suppress(OSError):
                return self.status()

        with open(self.dir / "logs/controller.log", "a") as log:
            command = [self.program, "--config", self.config, "run"]
            self.own_controller = subprocess.Popen(command, stderr=log, env=self.environment)
        self.controller_pid = self.own_controller.pid
        wait_for(ready, "the controller")

    def reconfigure(self, edit):
        self.kill_controller(signal.SIGTERM)
        self.config.write_text(edit(self.config.read_text()))
        self.start_controller()

    def real_files(self):
        """What no exploit may change. Logs and working files change by themselves."""
        busy = {"logs", "state", "run", "tmp", "cache"}
        tops = [path for path in self.dir.iterdir() if path.name not in busy]
        paths = [path for top in tops for path in (top, *top.rglob("*"))]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def write(self, files):
        """Takes each file's text or bytes by its path under the site."""
        for name, content in files.items():
            (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
            (self.dir / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def edit_server(self, edit):
        path = self.dir / "conf/server.conf"
        path.write_text(edit(path.read_text()))

    def build(self):
        """Returns what `kipper decoy build` said of its crawl."""
        return self.command("decoy", "build").stderr

    @contextlib.contextmanager
    def decoy_files(self):
        """Yields the site's folder as a new decoy has it."""
        with self.connect() as connection:
            self.enter_decoy(connection)
            yield Path(f"/proc/{self.decoy(connection)['pid']}/root{self.dir}")

    def www_in_decoy(self):
        with self.decoy_files() as top:
            files = (path for path in (top / "www").rglob("*") if path.is_file())
            return {str(path.relative_to(top / "www")) for path in files}

    def backend_log(self):
        log = self.dir / "logs/backend.log"
        return log.read_text() if log.exists() else ""
