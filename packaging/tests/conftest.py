import contextlib
import shutil
import subprocess

import pytest
from machine import TOP, Guest, boot, make_disk


@pytest.fixture(scope="session")
def ours(tmp_path_factory):
    """A disk with the packages, the next version of Kipper's own, and the lab's files."""
    scratch = tmp_path_factory.mktemp("ours")
    folder, packages = scratch / "files", TOP / "build/packages/trixie"
    shutil.copytree(packages, folder / "build/packages/trixie")
    shutil.copytree(TOP / "vagrant", folder / "vagrant")
    shutil.copytree(TOP / "packaging/examples", folder / "packaging/examples")
    (folder / "upgrade").mkdir()
    for package in [*packages.glob("kipper*.deb"), *packages.glob("libhp1_*.deb")]:
        renumber = TOP / "scripts/renumber-package.sh"
        subprocess.run([renumber, package, "u1", folder / "upgrade"], check=True)
    make_disk(folder, scratch / "disk")
    shutil.rmtree(folder)
    yield scratch / "disk"
    shutil.rmtree(scratch)


@pytest.fixture
def guest(ours, tmp_path):
    """A fresh machine."""
    with boot(tmp_path, ours) as qemu:
        try:
            with contextlib.closing(Guest(tmp_path / "agent")) as connected:
                facts = "stat -fc%T /sys/fs/cgroup; cat /sys/module/apparmor/parameters/enabled /proc/1/comm"
                assert connected.run(facts).split() == ["cgroup2fs", "Y", "systemd"]
                yield connected
                connected.attempt("journalctl --no-pager -n 40 -u kipper")
        finally:
            qemu.kill()
