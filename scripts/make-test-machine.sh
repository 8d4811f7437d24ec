#!/bin/bash
# Prints the cached folder of a fresh Debian 13 virtual machine, for the packages' tests. It holds
# the kernel, the disk, and a disk with a small Debian mirror, since the machine has no network.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

system=linux-image-cloud-amd64,systemd-sysv,udev,dbus,apparmor,qemu-guest-agent
system+=,ca-certificates,curl,iproute2,logrotate,openssl,perl,procps,sudo
# Setting these up would take emulation many minutes. test_rebuild.py installs on a bare root.
system+=,lxc,ssl-cert,libaprutil1-dbd-sqlite3,libaprutil1-ldap,media-types
servers=(nginx libnginx-mod-stream apache2 lighttpd lighttpd-mod-openssl)
others=(haproxy libprotobuf-c1)

make_system() {
    suite_sources deb trixie | mmdebstrap --mode=root --variant=minbase --include="$system" \
        --dpkgopt=force-unsafe-io trixie root -
    cp -L root/vmlinuz root/initrd.img "$1"
    rm -f root/etc/apt/sources.list.d/*
    echo 'deb [trusted=yes] file:/media/mirror/debian ./' >root/etc/apt/sources.list
    echo lab >root/etc/hostname
    printf '127.0.0.1 localhost lab\n::1 localhost\n' >root/etc/hosts
    mkdir -p root/media/{mirror,ours} root/etc/systemd/system.conf.d
    printf '/dev/vdb /media/mirror ext4 ro\n/dev/vdc /media/ours ext4 ro\n' >root/etc/fstab
    # Emulation is slow: workers and systemd must wait longer than they would.
    printf '[Manager]\nDefaultEnvironment=HP_TIMEOUT_MS=10000\nDefaultTimeoutStartSec=10min\nDefaultDeviceTimeoutSec=10min\n' \
        >root/etc/systemd/system.conf.d/emulated.conf
    # As the admins' page leaves a host that had no LXC.
    ln -s /dev/null root/etc/systemd/system/lxc-net.service
    # Each package's installation runs all generators several times.
    find root/usr/lib/systemd/system-generators -type f ! -name '*fstab*' ! -name '*getty*' -delete
    mkfs.ext4 -q -d root "$1/disk" 6G
}

make_mirror() {
    local archive
    mkdir -p mirror/{debian/partial,security}
    use_apt deb trixie
    apt-get "${APT[@]}" -o "Dir::State::status=$PWD/root/var/lib/dpkg/status" -o "Dir::Cache::archives=$PWD/mirror/debian" \
        install --yes --download-only --no-install-recommends "${servers[@]}" "${others[@]}"
    # The servers' next security updates are their present packages under a later version.
    for archive in mirror/debian/{nginx,libnginx,apache2,lighttpd}*.deb; do
        "$TOP/scripts/renumber-package.sh" "$archive" +deb13u99 mirror/security
    done
    for archive in debian security; do (cd "mirror/$archive" && dpkg-scanpackages . >Packages); done
    mkfs.ext4 -q -d mirror "$1/mirror" 512M
}

make_machine() {
    make_system "$1"
    make_mirror "$1"
}

# The mirror must have the servers that `make packages` has built on.
versions=$(find "$TOP/build/packages/trixie" -regex '.*/\(nginx\|apache2\|lighttpd\)_.*' -printf '%f\n' | sed 's/kipper.*//' | sort)
cached test-machine "$(fingerprint "$TOP/scripts/make-test-machine.sh" "$versions")" make_machine
