#!/bin/bash
# Builds Kipper's and the servers' Debian packages into build/packages/SUITE, and checks them.
# Everything is built in a Debian root of that suite, which is kept for its caches.
# Usage: build-packages.sh bookworm|trixie [kipper|nginx|apache|lighttpd]...
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

suite=$1
shift
[[ $suite =~ ^(bookworm|trixie)$ ]] || die "packages are for bookworm or trixie, not '$suite'"
[[ $# -gt 0 ]] || set -- kipper nginx apache lighttpd
built=$CACHE/packages-$suite/src/kipper/build/packages
output=$TOP/build/packages/$suite

in_root() { PURPOSE=packages KEEP=1 "$TOP/scripts/in-fresh-debian.sh" "$suite" "$@"; }

mkdir -p "$output"
# The root may last have built another version, which make would take for newer than these sources.
rm -rf "$CACHE/packages-$suite/src/kipper/build"/{obj,lib}
for part; do
    rm -rf "$built"
    if [[ $part == kipper ]]; then
        in_root scripts/build-kipper-packages.sh
    else
        in_root scripts/build-server-packages.sh "$part"
    fi
    in_root scripts/lint-packages.sh
    for package in "$built"/*.deb; do
        name=${package##*/}
        rm -f "$output/${name%%_*}"_*.deb
        cp "$package" "$output/"
    done
done
say "the packages are in $output"
