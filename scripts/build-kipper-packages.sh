#!/bin/bash
# Builds the packages of debian/control into build/packages. Run it through in-fresh-debian.sh.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$TOP"

scripts/install-packages.sh packages
say "building Kipper's packages (log: $CACHE/kipper-packages.log)"
mkdir -p "$CACHE" build/packages
DEB_BUILD_OPTIONS=noautodbgsym dpkg-buildpackage --build=binary --no-sign >"$CACHE/kipper-packages.log" 2>&1 ||
    { tail -n 30 "$CACHE/kipper-packages.log" >&2 && die "building Kipper's packages failed"; }
mv ../*.deb build/packages/
