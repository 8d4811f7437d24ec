"""Three nodes behind HAProxy, each in a network namespace with no route out."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.client import Endpoint
from benchmarks.site import BUILD, Site, running, wait_until

NODES = 3


@contextmanager
def network() -> Iterator[int]:
    """Yields the id of a process that holds a new namespace, and that ends when this one does."""
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as holder:
        namespace = Path(f"/proc/{holder.pid}/ns/net")
        wait_until(lambda: not namespace.samefile("/proc/self/ns/net"), "a network namespace")
        ip(holder.pid, "link set lo up")
        yield holder.pid


def inside(holder: int) -> list[str]:
    return ["nsenter", "--net", "--target", str(holder)]


def ip(holder: int, *commands: str) -> None:
    script = "\n".join(commands)
    subprocess.run([*inside(holder), "ip", "-batch", "-"], input=script, text=True, check=True)


@contextmanager
def node(server: str, number: int, front: int, *flags: str) -> Iterator[Site]:
    link, prefix = f"node{number}", f"198.18.{number}"
    with network() as own:
        ip(front, f"link add {link} type veth peer name eth0 netns {own}")
        ip(front, f"address add {prefix}.1/30 dev {link}", f"link set {link} up")
        ip(own, f"address add {prefix}.2/30 dev eth0", "link set eth0 up")
        with running(server, *flags, host=f"{prefix}.2", wrapper=inside(own)) as site:
            yield site


@contextmanager
def balancer(front: int, nodes: list[Site]) -> Iterator[Endpoint]:
    """HAProxy inherits a socket on the host's loopback, which is the only way in."""
    unpack = [str(BUILD.parent / "scripts/unpack-packages.sh"), "haproxy"]
    root = subprocess.check_output(unpack, text=True, timeout=900).strip()
    libraries = {"LD_LIBRARY_PATH": f"{root}/usr/lib/x86_64-linux-gnu"}
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        tempfile.NamedTemporaryFile("w") as config,
    ):
        lines = ["global", "maxconn 1000", "listen farm", "mode tcp", "balance roundrobin"]
        lines += [f"timeout {side} 60s" for side in ("connect", "client", "server")]
        lines += [f"bind fd@{listener.fileno()}"]
        lines += [
            f"server n{i} {each.plain.host}:{each.plain.port}" for i, each in enumerate(nodes)
        ]
        print(*lines, sep="\n", file=config, flush=True)
        command = [*inside(front), f"{root}/usr/sbin/haproxy", "-db", "-f", config.name]
        with subprocess.Popen(
            command, env=os.environ | libraries, pass_fds=[listener.fileno()]
        ) as haproxy:
            try:
                yield Endpoint(*listener.getsockname())
            finally:
                haproxy.terminate()


@contextmanager
def farm(server: str, *flags: str) -> Iterator[tuple[Endpoint, list[Site]]]:
    with ExitStack() as stack:
        front = stack.enter_context(network())
        nodes = [stack.enter_context(node(server, n + 1, front, *flags)) for n in range(NODES)]
        yield stack.enter_context(balancer(front, nodes)), nodes
