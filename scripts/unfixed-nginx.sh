#!/bin/bash
# Prints a cached folder with Debian 11's nginx from before its security updates, and its libraries.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

packages=(nginx-light=1.18.0-6.1+deb11u3 libssl1.1 libpcre3)

unpack() {
    local archive
    use_apt deb bullseye
    apt-get "${APT[@]}" download "${packages[@]}"
    for archive in ./*.deb; do dpkg -x "$archive" "$1"; done
}

cached unfixed-nginx "$(fingerprint "${packages[@]}")" unpack
