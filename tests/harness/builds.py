"""libhp's two test builds. Both give a decoy every block that its connection owns."""

import functools
import os
import shutil
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
KEEP_ALL, WATCH_WRITES = "keep-all", "watch-writes"


@functools.cache
def kipper_with(library):
    """The command finds its files from its own path, so it gets a tree with that library in it."""
    prefix = BUILD / "test-builds" / library
    shutil.rmtree(prefix, ignore_errors=True)
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").mkdir()
    os.link(BUILD / "bin/kipper", prefix / "bin/kipper")
    (prefix / "lib/kipper").symlink_to(BUILD / "lib/kipper")
    (prefix / "lib/libhp.so.1").symlink_to(BUILD / "lib" / library / "libhp.so.1")
    return prefix / "bin/kipper"


class WriteLog:
    """What the watch-writes build finds. The lines are explained in hp-lib/testing."""

    def __init__(self, library):
        self.path = Path(f"{library}.writes")
        self.path.touch()
        self.path.chmod(0o666)

    def lines(self):
        return self.path.read_bytes().splitlines()


def faults_among(lines):
    """A watch that never began is a fault too."""
    faults = [line for line in lines if line.startswith((b"OWNED", b"UNCHECKED"))]
    return faults if b"watching" in lines else ["nothing was watched"]
