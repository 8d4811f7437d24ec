"""Programs from Debian's packages that are unpacked, never installed."""

import functools
import os
import subprocess
from pathlib import Path

from harness.site import TOP

ON_DEBIAN_12 = "bookworm" in Path("/etc/os-release").read_text()
# A test may ask from inside a network of its own, which has no way to a mirror.
HOSTS_NETWORK = f"/proc/{os.getpid()}/fd/{os.open('/proc/self/ns/net', os.O_RDONLY)}"


@functools.cache
def unpacked(*packages):
    """Returns their root folder, and an environment in which their programs find their libraries."""
    command = ["nsenter", f"--net={HOSTS_NETWORK}", TOP / "scripts/unpack-packages.sh", *packages]
    root = Path(subprocess.check_output(command, text=True, timeout=900).strip())
    libraries = f"{root}/usr/lib/x86_64-linux-gnu:{root}/lib/x86_64-linux-gnu"
    return root, {**os.environ, "LD_LIBRARY_PATH": libraries}


def promtool():
    """Debian 12 has it in the server's package."""
    return unpacked("prometheus" if ON_DEBIAN_12 else "promtool")[0] / "usr/bin/promtool"
