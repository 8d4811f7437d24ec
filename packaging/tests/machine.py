"""A Debian virtual machine with no network, driven through QEMU's guest agent."""

import base64
import json
import os
import socket
import subprocess
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
TIMEOUT = 1800
KERNELS = {"trixie": "6.12.", "bookworm": "6.1."}
SUITES = os.environ.get("SUITES", " ".join(KERNELS)).split()


def cached_by(script, suite):
    """The folder that one of the scripts keeps in the build cache."""
    return Path(subprocess.check_output([TOP / "scripts" / script, suite], text=True).strip())


class Guest:
    def __init__(self, path, suite):
        self.suite = suite
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(str(path))
        self.answers = self.socket.makefile()

    def close(self):
        self.answers.close()
        self.socket.close()

    def call(self, command, **arguments):
        self.socket.sendall(
            json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n"
        )
        answer = json.loads(self.answers.readline())
        assert "return" in answer, answer
        return answer["return"]

    def attempt(self, script):
        """Runs a script as root. Returns its exit status, and all that it printed."""
        began = time.monotonic()
        started = self.call(
            "guest-exec",
            path="/bin/bash",
            arg=["-eo", "pipefail", "-c", f"exec 2>&1 </dev/null\n{script}"],
            env=[
                "PATH=/usr/sbin:/usr/bin",
                "HOME=/root",
                "LANG=C.UTF-8",
                "DEBIAN_FRONTEND=noninteractive",
            ],
            **{"capture-output": True},
        )
        while not (status := self.call("guest-exec-status", **started))["exited"]:
            assert time.monotonic() < began + TIMEOUT, f"timed out: {script}"
            # The guest logs each question, which is slow under emulation.
            time.sleep(min(4, 0.3 + (time.monotonic() - began) / 8))
        output = base64.b64decode(status.get("out-data", "")).decode(errors="replace")
        print(f"$ {script.strip()}\n{output}[{time.monotonic() - began:.0f} s]", flush=True)
        return status.get("exitcode", -1), output

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"exit status {status} from: {script}\n{output[-3000:]}"
        return output

    def until(self, condition):
        """Waits for a shell condition to hold."""
        return self.run(
            f"for _ in $(seq 100); do if {condition}; then exit; fi; sleep 3; done; exit 1"
        )

    def stretch_deadlines(self):
        """The only setting that the docs do not have: emulation is slow."""
        self.run(
            """printf '[deadlines]\\nstage = "2m"\\ncontainer_start = "10m"\\n' >>/etc/kipper/kipper.toml"""
        )

    def await_decoys(self):
        self.until("kipper status | grep -E 'decoys +[1-9][0-9]* warm'")

    def await_new_server(self):
        """The decoys of the one before stay warm until the controller has read its workers."""
        self.until("kipper status | grep -E '^workers +[1-9]'")
        self.await_decoys()


def make_disk(folder, disk):
    subprocess.run(["mkfs.ext4", "-qF", "-d", folder, disk, "1G"], check=True)


def boot(scratch, suite, ours):
    """Starts QEMU on a throw-away copy of the disk. `ours` is a disk to mount at /media/ours."""
    machine = cached_by("make-test-machine.sh", suite)
    options = f"""
        -accel tcg -cpu qemu64 -smp 1 -m 2G -nic none -display none -no-reboot
        -serial file:{scratch}/console -kernel {machine}/vmlinuz -initrd {machine}/initrd.img
        -drive file={machine}/disk,format=raw,if=virtio,snapshot=on
        -drive file={machine}/mirror,format=raw,if=virtio,readonly=on
        -drive file={ours},format=raw,if=virtio,readonly=on
        -chardev socket,id=agent,path={scratch}/agent,server=on,wait=off
        -device virtio-serial -device virtserialport,chardev=agent,name=org.qemu.guest_agent.0"""
    # With the same addresses in each process, QEMU can use its translations again.
    kernel = "root=/dev/vda rw loglevel=4 console=ttyS0 panic=-1 mitigations=off norandmaps"
    qemu = subprocess.Popen(["qemu-system-x86_64", *options.split(), "-append", kernel])
    console, deadline = Path(scratch, "console"), time.monotonic() + TIMEOUT
    while not (console.exists() and b"login:" in console.read_bytes()):
        if qemu.poll() is not None or time.monotonic() > deadline:
            qemu.kill()
            raise AssertionError(f"the machine did not boot; see {console}")
        time.sleep(1)
    return qemu
