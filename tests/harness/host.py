"""Looks at processes and at the host from outside, through /proc and /sys."""

import contextlib
import os
import time
from pathlib import Path

# An emulated machine stretches every wait by this factor.
SLOWDOWN = int(os.environ.get("KIPPER_SLOWDOWN", 1))


def wait_for(condition, what, timeout=30):
    deadline = time.monotonic() + timeout * SLOWDOWN
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return result


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def running(pid):
    try:
        return status(pid)["State"][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, (task / "children").read_text().split())
    return found


def descendants(pid):
    return [each for child in children(pid) for each in [child, *descendants(child)]]


def helper(controller, role):
    """The controller's helper with that role. Its other children come and go."""
    for pid in children(controller):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if role.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return pid
    return None


def descriptors(pid):
    links = {}
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links[int(entry.name)] = os.readlink(entry)
    return links


def memory(pid):
    """Dumps every page of a process that is not just a copy of its file."""
    pages = []
    with open(f"/proc/{pid}/mem", "rb", 0) as mem, open(f"/proc/{pid}/pagemap", "rb", 0) as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, modes = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if modes[0] != "r" or "[v" in line:
                continue
            flags = os.pread(pagemap.fileno(), (end - start) // 512, start // 512)[7::8]
            for index, flag in enumerate(flags):
                present, of_file = flag & 0xC0, flag & 0x20
                if present and (not of_file or modes[3] == "s"):
                    pages.append(os.pread(mem.fileno(), 4096, start + index * 4096))
    return b"".join(pages)


def kipper_processes():
    """Containers, monitors, helpers and CRIU: by their uid range, cgroup or name."""
    found = set()
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            facts = status(entry.name)
            if (
                int(facts["Uid"][0]) >= 0x70000000
                or "kipper" in (entry / "cgroup").read_text()
                or facts["Name"][0].startswith(("criu", "kipper"))
            ):
                found.add(int(entry.name))
    return found


def snapshot():
    """Everything of the kinds that Kipper could leave behind."""
    cgroups = Path("/sys/fs/cgroup")
    return {
        "processes": kipper_processes(),
        "mounts": set(Path("/proc/self/mountinfo").read_text().splitlines()),
        "cgroups": {*cgroups.glob("lxc.*.kipper*"), *cgroups.glob("*/lxc.*.kipper*")},
        "links": {
            line.split(":")[0] for line in Path("/proc/net/dev").read_text().splitlines()[2:]
        },
        "files": {*Path("/srv").glob("site-*"), *Path("/run").glob("kipper-*")},
    }


def added_since(before):
    return {kind: new for kind, now in snapshot().items() if (new := now - before[kind])}


def await_clean_up(before):
    try:
        wait_for(lambda: not added_since(before), "the clean-up")
    except AssertionError as error:
        left = added_since(before)
        names = {pid: status(pid)["Name"] for pid in left.get("processes", ()) if running(pid)}
        raise AssertionError(f"left behind: {left} {names}") from error


def image_files(pids):
    """Image files that any of these processes can reach, on mounts that have no path."""
    found = []
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            for number, target in descriptors(pid).items():
                # The descriptor may be closed meanwhile, and its number given to another file.
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    if target == "/":
                        found += Path(f"/proc/{pid}/fd/{number}").glob("*.img")
    return found
