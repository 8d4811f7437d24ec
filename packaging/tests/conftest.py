import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from machine import KERNELS, SUITES, TOP, Guest, boot, make_disk

CACHE = Path(os.environ.get("KIPPER_CACHE", "/var/cache/kipper-build"))


@pytest.fixture(scope="session", params=SUITES)
def suite(request):
    return request.param


@pytest.fixture
def folders(suite):
    """What the machine finds under /media/ours. A test file may add to it."""
    names = [f"build/packages/{suite}", "vagrant", "packaging/examples"]
    return {name: TOP / name for name in names}


@pytest.fixture
def ours(folders, tmp_path):
    files, disk = tmp_path / "files", tmp_path / "disk"
    for name, folder in folders.items():
        shutil.copytree(folder, files / name)
    make_disk(files, disk)
    shutil.rmtree(files)
    yield disk
    disk.unlink()


@pytest.fixture
def guest(suite, ours, tmp_path):
    """A fresh machine."""
    with boot(tmp_path, suite, ours) as qemu:
        try:
            with contextlib.closing(Guest(tmp_path / "agent", suite)) as connected:
                facts = "uname -r; stat -fc%T /sys/fs/cgroup; cat /sys/module/apparmor/parameters/enabled /proc/1/comm"
                kernel, *others = connected.run(facts).split()
                assert kernel.startswith(KERNELS[suite])
                assert others == ["cgroup2fs", "Y", "systemd"]
                yield connected
                connected.attempt("journalctl --no-pager -n 40 -u kipper")
        finally:
            qemu.kill()


@pytest.fixture
def run(suite):
    """Runs a script in a fresh root, where no daemon starts."""
    root = CACHE / f"install-{suite}"

    def in_root(script, keep="1"):
        command = [TOP / "scripts/in-fresh-debian.sh", suite, "bash", "-ec", f"exec 2>&1\n{script}"]
        environment = {**os.environ, "PURPOSE": "install", "KEEP": keep}
        done = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, text=True, timeout=7200
        )
        assert done.returncode == 0, done.stdout[-5000:]
        return done.stdout

    in_root("apt-get -qq update", keep="")
    shutil.copytree(TOP / "build/packages" / suite, root / "packages")
    in_root.root = root
    yield in_root
    subprocess.run(["rm", "-rf", "--one-file-system", root], check=True)
