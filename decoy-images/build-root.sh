#!/bin/bash
# Makes the Debian root that every decoy starts from, of the same release as the host.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../scripts/lib.sh"

# What a visitor expects to find on a web server.
tools=procps,iproute2,curl,wget,netcat-openbsd,netbase,less,file,ca-certificates
# It runs the code that visitors send to traps.
tools+=,php-cgi

make_root() {
    suite_sources deb "$SUITE" >sources.list
    mmdebstrap --mode=root --variant=minbase --include="$tools" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        "$SUITE" "$1/root" sources.list
    # These were copied from the host, and a mirror's address can hold a credential.
    rm -rf "$1"/root/etc/apt/sources.list.d/* "$1"/root/etc/dpkg/dpkg.cfg.d/99mmdebstrap
    truncate -s 0 "$1"/root/etc/{apt/sources.list,resolv.conf,hostname}
    # The cache would make a lock file at each start, which a timeline would take for the visitor's.
    rm "$1"/root/etc/php/*/cgi/conf.d/*-{opcache,readline,ffi}.ini
    # No decoy needs a way to gain privileges or a device node.
    find "$1/root" -type f -perm /6000 -exec chmod ug-s {} +
    find "$1/root/dev" -mindepth 1 -delete
}

result=$(cached decoy-root "$(fingerprint "$TOP/decoy-images/build-root.sh")" make_root)
publish "$result/root" decoy-root
