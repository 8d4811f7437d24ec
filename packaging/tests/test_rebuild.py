"""Installs the packages in a fresh root of each release, where no daemon starts, and rebuilds one."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from machine import SUITES, TOP

CACHE = Path(os.environ.get("KIPPER_CACHE", "/var/cache/kipper-build"))


@pytest.fixture(params=SUITES)
def run(request):
    suite, root = request.param, CACHE / f"install-{request.param}"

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
    yield in_root
    subprocess.run(["rm", "-rf", "--one-file-system", root], check=True)


def test_lost_honey_patches_are_built_again(run):
    install = "DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends"
    run(f"{install} lighttpd /packages/kipper*.deb /packages/libhp*.deb")
    stock = run("dpkg-query -Wf '${Version}' lighttpd")
    assert "honey-patched" in run("kipper-servers install /packages")
    ours = run("dpkg-query -Wf '${Version}' lighttpd")
    for update in ("+b1", "+deb12u1", "+deb13u1", ".1", "+nmu1"):
        run(
            f"dpkg --compare-versions {stock} lt {ours}; dpkg --compare-versions {ours} lt {stock}{update}"
        )

    # The hook's call goes to a stand-in, since no systemd runs here.
    run(
        """printf '#!/bin/sh\\necho "$*" >>/systemctl.log\\n' | install /dev/stdin /usr/bin/systemctl"""
    )
    assert "the honey-patches are gone" in run(f"{install} --allow-downgrades lighttpd={stock}")
    assert "kipper-rebuild" not in run("touch /systemctl.log; cat /systemctl.log")
    run(
        f"""sed -i 's/"false";/"true";/' /etc/apt/apt.conf.d/80kipper; {install} --reinstall make"""
    )
    assert "start --no-block kipper-rebuild.service" in run("cat /systemctl.log")
    assert run("kipper-servers status >/dev/null || echo $?") == "1\n"

    run("kipper-servers rebuild")
    assert run("kipper-servers status").split() == ["lighttpd", ours, "honey-patched"]
    assert "libhp.so.1" in run("ldd /usr/sbin/lighttpd")
    assert run("ls /var/cache/kipper; command -v gcc || true") == ""

    run(f"{install} lighttpd-mod-webdav")
    assert run("dpkg-query -Wf '${Version}' lighttpd-mod-webdav") == ours
    run("kipper-servers revert")
    assert run("kipper-servers status").split() == ["lighttpd", stock, "stock"]
    assert run("dpkg-query -Wf '${Version}' lighttpd-mod-webdav") == stock
