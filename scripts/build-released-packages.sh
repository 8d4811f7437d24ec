#!/bin/bash
# Prints the cached folder of the last release's packages, built by that release's own scripts.
# Run `make packages` first: these are built again whenever Debian's servers have changed.
# Usage: build-released-packages.sh bookworm|trixie
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

suite=$1
source=$("$TOP/scripts/released-source.sh")
versions=$("$TOP/scripts/packaged-servers.sh" "$suite")

build_packages() {
    # With new dates, or make would keep what today's sources have left in the build's root.
    cp -r "$source/." .
    scripts/build-packages.sh "$suite"
    mv "build/packages/$suite"/*.deb "$1"
}

cached "released-packages-$suite" "${source##*-}-$(fingerprint "$versions")" build_packages
