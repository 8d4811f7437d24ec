"""Looks at processes and at the host from outside, through /proc and /sys."""

import contextlib
import fnmatch
import glob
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


def matching(pattern):
    """Unlike Path.glob, it passes over a folder that goes while it looks."""
    return [Path(path) for path in glob.glob(str(pattern))]


def files_under(top, pattern="*"):
    """Unlike Path.rglob, it passes over a folder that goes while it looks."""
    return [
        Path(folder, name)
        for folder, _, names in os.walk(top)
        for name in fnmatch.filter(names, pattern)
    ]


def of_those_left(look, things):
    """Looks at each process or file, and leaves out those that have gone since they were listed."""
    seen = {}
    for thing in things:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            seen[thing] = look(thing)
    return seen


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def running(pid):
    try:
        return status(pid)["State"][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children(pid):
    lists = of_those_left(Path.read_text, matching(f"/proc/{pid}/task/*/children"))
    return [int(child) for each in lists.values() for child in each.split()]


def descendants(pid):
    return [each for child in children(pid) for each in [child, *descendants(child)]]


def is_stopped(pid):
    """A stop reaches the threads of a process one by one."""
    threads = [each.name for each in matching(f"/proc/{pid}/task/*")]
    return {facts["State"][0] for facts in of_those_left(status, threads).values()} == {"T"}


def arguments(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")


def children_with(parent, argument):
    found = of_those_left(arguments, children(parent))
    return [pid for pid, words in found.items() if argument.encode() in words]


def helper(controller, role):
    return next(iter(children_with(controller, role)), None)


def descriptors(pid):
    links = of_those_left(os.readlink, Path(f"/proc/{pid}/fd").iterdir())
    return {int(entry.name): target for entry, target in links.items()}


def descriptors_named(pids, *words):
    """The targets, among those of all these processes, that hold one of the words."""
    held = of_those_left(descriptors, pids).values()
    return [name for each in held for name in each.values() if any(word in name for word in words)]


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
    cgroups = "/sys/fs/cgroup"
    return {
        "processes": kipper_processes(),
        "mounts": set(Path("/proc/self/mountinfo").read_text().splitlines()),
        "cgroups": {*matching(f"{cgroups}/lxc.*.kipper*"), *matching(f"{cgroups}/*/lxc.*.kipper*")},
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
        names = of_those_left(lambda pid: status(pid)["Name"], left.get("processes", ()))
        raise AssertionError(f"left behind: {left} {names}") from error


def totals():
    return {kind: len(things) for kind, things in snapshot().items()}


def await_totals(before):
    """Decoys are replaced, so only their number can come back to what it was."""
    try:
        wait_for(lambda: all(now <= before[kind] for kind, now in totals().items()), "the totals")
    except AssertionError as error:
        raise AssertionError(f"there are {totals()}, and there were {before}") from error


def image_files(pids):
    """Image files that any of these processes can reach, on mounts that have no path."""
    found = []
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            for number, target in descriptors(pid).items():
                if target == "/":
                    found += matching(f"/proc/{pid}/fd/{number}/*.img")
    return found


def image_folders():
    """How many Kipper's processes can reach. Each is a tmpfs of its own, and a template is one."""
    images = image_files(kipper_processes())
    return len(set(of_those_left(lambda image: image.stat().st_dev, images).values()))
