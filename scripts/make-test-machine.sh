#!/bin/bash
# Prints the cached folder of a fresh Debian virtual machine, for the packages' tests. It holds the
# suite's own kernel, the disk, and a disk with a small Debian mirror, since the machine has no network.
# Usage: make-test-machine.sh bookworm|trixie
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

suite=$1
[[ $suite =~ ^(bookworm|trixie)$ ]] || die "machines are for bookworm or trixie, not '$suite'"
system=linux-image-cloud-amd64,systemd-sysv,udev,dbus,apparmor,qemu-guest-agent
system+=,ca-certificates,curl,iproute2,logrotate,openssl,perl,procps,sudo
# Setting these up would take emulation many minutes. test_rebuild.py installs on a bare root.
system+=,lxc,ssl-cert,libaprutil1-dbd-sqlite3,libaprutil1-ldap,media-types
servers=(nginx libnginx-mod-stream apache2 lighttpd lighttpd-mod-openssl)
others=(haproxy libprotobuf-c1)

make_system() {
    suite_sources deb "$suite" | mmdebstrap --mode=root --variant=minbase --include="$system" \
        --dpkgopt=force-unsafe-io "$suite" root -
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

# The packages may be built on an older source than the newest, and never replace a newer server.
pin_servers() {
    local name version
    while IFS=_ read -r name version; do
        printf 'Package: src:%s\nPin: version %s\nPin-Priority: 1001\n\n' "$name" "$version" "$name" "${version%+b[0-9]*}"
    done <<<"$versions"
}

make_mirror() {
    local archive
    debugfs -R 'dump /var/lib/dpkg/status status' "$base/disk"
    pin_servers >preferences
    mkdir -p mirror/{debian/partial,security}
    use_apt deb "$suite"
    apt-get "${APT[@]}" -o "Dir::State::status=$PWD/status" -o "Dir::Etc::preferences=$PWD/preferences" \
        -o "Dir::Cache::archives=$PWD/mirror/debian" install --yes --download-only --no-install-recommends "${servers[@]}" "${others[@]}"
    # The servers' next security updates are their present packages under a later version.
    for archive in mirror/debian/{nginx,libnginx,apache2,lighttpd}*.deb; do
        "$TOP/scripts/renumber-package.sh" "$archive" +update99 mirror/security
    done
    for archive in debian security; do (cd "mirror/$archive" && dpkg-scanpackages . >Packages); done
    mkfs.ext4 -q -d mirror "$1/mirror" 512M
}

make_machine() {
    ln -s "$base"/{vmlinuz,initrd.img,disk} "$1"
    make_mirror "$1"
}

versions=$("$TOP/scripts/packaged-servers.sh" "$suite")
[[ $versions ]] || die "there are no servers' packages for $suite; run 'make packages'"
base=$(cached "test-system-$suite" "$(fingerprint "$system" "$(declare -f make_system)")" make_system)
cached "test-machine-$suite" "$(fingerprint "$TOP/scripts/make-test-machine.sh" "$versions")" make_machine
