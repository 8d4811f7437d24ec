"""Network namespaces of a test's own, with no route out."""

import contextlib
import ctypes
import os
import subprocess

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


def ip(*commands, check=True):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=check)


@contextlib.contextmanager
def new_network():
    """Moves this thread, and what it starts, into a new namespace. Yields the namespace's path."""
    with open("/proc/thread-self/ns/net") as previous:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            ip("link set lo up")
            with open("/proc/thread-self/ns/net") as current:
                yield f"/proc/{os.getpid()}/fd/{current.fileno()}"
        finally:
            assert libc.setns(previous.fileno(), CLONE_NEWNET) == 0


@contextlib.contextmanager
def inside(namespace):
    with open("/proc/thread-self/ns/net") as previous, open(namespace) as target:
        assert libc.setns(target.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert libc.setns(previous.fileno(), CLONE_NEWNET) == 0
