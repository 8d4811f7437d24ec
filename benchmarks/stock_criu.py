"""The baseline for a hand-off: CRIU's dump and restore of a whole stock server, and no more."""

import ctypes
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.site import BUILD, Site, wait_until

PR_SET_CHILD_SUBREAPER = 36
USER = pwd.getpwnam("www-data")
CRIU_TIMEOUT = 60
CACHE_DESCRIPTOR = 4  # see scripts/build-criu.sh


def reap(group: int) -> None:
    """A restore needs the dumped processes' ids to be free."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-group, 0)


def criu_ms(cache: Path, *arguments: str, as_user: bool = False) -> float:
    # Without CAP_SYS_RESOURCE, CRIU can read a process's limits only with its real ids.
    ids = ["setpriv", f"--ruid={USER.pw_uid}", f"--rgid={USER.pw_gid}", "--keep-groups"]
    # The shell says when it is ready, so that its own start is not timed.
    script = f'exec {CACHE_DESCRIPTOR}<{cache}; echo; read; exec "$@"'
    command = [*(ids if as_user else []), "bash", "-pc", script, "bash"]
    command += [str(BUILD / "lib/kipper/criu"), *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as criu:
        assert criu.stdin
        assert criu.stdout
        criu.stdout.readline()
        # Popen's own timeout polls, which would round the time up.
        limit = threading.Timer(CRIU_TIMEOUT, criu.kill)
        limit.start()
        started = time.perf_counter()
        criu.stdin.close()
        status = criu.wait()
        elapsed = time.perf_counter() - started
        limit.cancel()
        if status != 0:
            said = os.read(criu.stdout.fileno(), 4096).decode(errors="replace")
            raise RuntimeError(f"criu {arguments[0]} failed on the stock server:\n{said}")
        return elapsed * 1000


@contextmanager
def checkpointable(site: Site) -> Iterator[Callable[[], float]]:
    """Takes over a stock site's server, and yields a function that times one dump and restore."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    site.stop_server()
    for path in [*site.dir.glob("run/**/*"), site.dir / "run", *site.dir.glob("logs/*")]:
        os.chown(path, USER.pw_uid, USER.pw_gid)
    os.chown(site.dir / "conf/key.pem", USER.pw_uid, USER.pw_gid)
    become = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
    server = site.start_server(become)

    def once() -> float:
        images = scratch / "images"
        images.mkdir()
        options = ["--images-dir", str(images), "--manage-cgroups=ignore", "--network-lock=skip"]
        elapsed = criu_ms(scratch, "dump", "--tree", str(server.pid), *options, as_user=True)
        reap(server.pid)
        elapsed += criu_ms(scratch, "restore", "--restore-detached", *options)
        shutil.rmtree(images)
        settle()
        return elapsed

    def settle() -> None:
        wait_until(site.answers, "the stock server")
        # CRIU would refuse the connection that has just been used, until the server has closed it.
        time.sleep(0.05)

    try:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            scratch = Path(folder)
            criu_ms(scratch, "check", "--feature", "timens")
            settle()
            yield once
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        reap(server.pid)
