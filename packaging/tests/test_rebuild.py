"""Installs the packages in a fresh root of each release, where no daemon starts, and rebuilds one."""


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
