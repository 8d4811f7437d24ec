"""The baseline for a hand-off: CRIU's dump and restore of a whole stock server, and no more."""

import ctypes
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.site import BUILD, Site

PR_SET_CHILD_SUBREAPER = 36
USER = pwd.getpwnam("www-data")
COMMANDS = {
    "nginx": "sbin/nginx -g 'daemon off;' -c $PWD/conf/server.conf",
    "apache": "sbin/apache2 -DFOREGROUND -f $PWD/conf/server.conf",
    "lighttpd": "sbin/lighttpd -D -m $PWD/modules -f $PWD/conf/server.conf",
}


def wait_until(condition: Callable[[], bool]) -> None:
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError("the stock server did not start or stop in 30 s")


def answers(site: Site) -> bool:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(site.url("/index.html"), timeout=5):
        return True
    return False


def reap(group: int) -> None:
    """A restore needs the dumped processes' ids to be free."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-group, 0)


def criu_ms(scratch: Path, *arguments: str, as_user: bool = False) -> float:
    # Kipper's CRIU finds its kernel-probe cache at descriptor 4. Without CAP_SYS_RESOURCE, it can
    # read a process's limits only with that process's real ids.
    become = f"setpriv --ruid {USER.pw_uid} --rgid {USER.pw_gid} --keep-groups" if as_user else ""
    script = f'exec {become} "$@" 4<{scratch}'
    command = ["bash", "-c", script, "bash", str(BUILD / "lib/kipper/criu"), *arguments]
    started = time.perf_counter()
    subprocess.run(command, check=True, timeout=60, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - started) * 1000


@contextmanager
def checkpointable(site: Site) -> Iterator[Callable[[], float]]:
    """Takes over a stock site's server, and yields a function that times one dump and restore."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    os.kill(site.server_pid, signal.SIGTERM)
    wait_until(lambda: not Path(f"/proc/{site.server_pid}").exists())
    for path in [*site.dir.glob("run/**/*"), site.dir / "run", *site.dir.glob("logs/*")]:
        os.chown(path, USER.pw_uid, USER.pw_gid)
    server = subprocess.Popen(
        f"exec {COMMANDS[site.server]} </dev/null >/dev/null 2>&1",
        shell=True,
        cwd=site.dir,
        user=USER.pw_uid,
        group=USER.pw_gid,
        start_new_session=True,
    )

    def once() -> float:
        images = scratch / "images"
        images.mkdir()
        options = ["--images-dir", str(images), "--manage-cgroups=ignore", "--network-lock=skip"]
        elapsed = criu_ms(scratch, "dump", "--tree", str(server.pid), *options, as_user=True)
        reap(server.pid)
        elapsed += criu_ms(scratch, "restore", "--restore-detached", *options)
        shutil.rmtree(images)
        wait_until(lambda: answers(site))
        return elapsed

    try:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            scratch = Path(folder)
            criu_ms(scratch, "check", "--feature", "timens")
            wait_until(lambda: answers(site))
            yield once
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        reap(server.pid)
