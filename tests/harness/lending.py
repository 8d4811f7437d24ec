"""What the tests of lent requests share."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess

from harness import host
from harness.client import TIMEOUT
from harness.host import wait_for
from harness.network import libc
from harness.site import Site
from harness.story import show

# A flaw of each server's whose probe is a path alone, and one that a browser sends as it is.
PATH_FLAW = {"nginx": "CVE-2026-42945", "apache": "CVE-2024-38475", "lighttpd": "CVE-2018-19052"}
# With this a connection may be a browser's, so it stays.
STAY = "Accept-Language: en"
SAFETY = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox",
    "cache-control": "no-store, private",
}
# How each server is told to believe X-Forwarded-For from 127.0.0.1.
TRUST = {
    "nginx": "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;",
    "apache": "RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.0.0.1",
    "lighttpd": 'extforward.forwarder = ("127.0.0.1" => "trust")',
}
PIDFD_GETFD = 438

visitors = itertools.count()


def new_source():
    """Each is in a prefix of its own, and long enough not to turn up in memory by chance."""
    high, low = divmod(next(visitors), 150)
    return f"127.{100 + high}.{100 + low}.200"


def lending_site(mode, *flags, **keywords):
    site = Site(mode, "--settings=decoys.warm = 2", *flags, lend=True, **keywords)
    site.probe = site.patches[PATH_FLAW[site.server]]["probes"][0]
    return site


def headers_of(answer):
    return {name.lower(): value for name, value in answer.headers}


def is_lent(answer):
    return SAFETY.items() <= headers_of(answer).items()


def lend_probe(site, source, headers=(STAY,), **keywords):
    """Sends the site's probe on a new connection, and checks that a decoy answered it."""
    site.await_warm()
    with site.connect(source=source, **keywords) as connection:
        answer = connection.probe(site.probe, headers)
    assert is_lent(answer), f"{answer} {site.status()['counts']}"
    assert answer.matches(site.probe["unfixed"]), answer


def leases(site, source):
    return [each for each in site.status()["decoys"] if each["source_ip"] == source]


def init_of(site, source):
    def find():
        # The status names the first process of a lease, which may be just ending.
        for pid, facts in host.of_those_left(
            host.status, [each["pid"] for each in leases(site, source)]
        ).items():
            return pid if facts["NSpid"][-1] == "1" else int(facts["PPid"][0])

    return wait_for(find, "the lease")


def processes_of(site, source):
    """All that run in the source's decoy, with its init first."""
    init = init_of(site, source)
    return [init, *filter(host.running, host.descendants(init))]


def await_events(site, source, kind, count=1):
    """The events of that kind in the source's one timeline."""

    def stored():
        [incident] = site.await_incidents(1, "--source", source, "--outcome=decoy")
        found = [event for event in show(site, incident)["events"] if event["kind"] == kind]
        return len(found) >= count and found

    return wait_for(stored, f"{count} events of the kind {kind}")


@contextlib.contextmanager
def sockets_of(pid):
    """Yields a copy of each that the process holds."""
    numbers = [number for number, name in host.descriptors(pid).items() if "socket:" in name]
    with open(os.pidfd_open(pid), "rb", 0) as process, contextlib.ExitStack() as copies:
        copied = [libc.syscall(PIDFD_GETFD, process.fileno(), number, 0) for number in numbers]
        yield [copies.enter_context(socket.socket(fileno=each)) for each in copied if each >= 0]


def take_over(site, source, probe=None):
    """Returns a decoy's end of the connection that the source's next lent request will come by.
    The test can then say anything there, as an intruder who had the server's process could."""
    (probe or (lambda: lend_probe(site, source)))()
    for pid in processes_of(site, source):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError), sockets_of(pid) as ends:
            for end in ends:
                if (end.family, end.type, end.getsockname()) == (
                    socket.AF_UNIX,
                    socket.SOCK_STREAM,
                    "",
                ):
                    os.kill(pid, signal.SIGKILL)
                    wait_for(lambda pid=pid: not host.running(pid), "the server's process to end")
                    end.settimeout(TIMEOUT)
                    return end.dup()
    raise AssertionError("the decoy has no connection for lent requests")


def read_request(end):
    """The next request without a body that comes to a connection from take_over."""
    with end.makefile("rb") as file:
        return b"".join(iter(file.readline, b"\r\n"))


def write_in_decoy(site, source, files):
    """As an intruder with a shell would. It takes each file's text by its path under the site."""
    as_server = [
        "nsenter",
        f"--target={init_of(site, source)}",
        "--user",
        "--mount",
        "-S33",
        "-G33",
    ]
    for name, text in files.items():
        script = 'mkdir -p "${1%/*}"; rm -f "$1"; cat >"$1"; chmod 755 "$1"'
        command = [*as_server, "/bin/sh", "-ec", script, "sh", site.dir / name]
        subprocess.run(command, input=text, text=True, check=True)
