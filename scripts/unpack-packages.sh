#!/bin/bash
# Prints a cached folder that holds Debian packages, and what they need that the host lacks.
# Tests get daemons this way, because installing one would start it on the host.
# Usage: unpack-packages.sh PACKAGE...
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

packages=("$@")

unpack() {
    local missing archive
    use_apt deb "$SUITE"
    mapfile -t missing < <(apt-get "${APT[@]}" -o Dir::State::status=/var/lib/dpkg/status --simulate \
        --no-install-recommends install "${packages[@]}" | awk '$1 == "Inst" { print $2 }')
    apt-get "${APT[@]}" download "${packages[@]}" "${missing[@]}"
    for archive in ./*.deb; do dpkg -x "$archive" "$1"; done
}

cached "package-$1" "$(fingerprint "$@")" unpack
