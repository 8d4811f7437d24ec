#!/bin/bash
# Copies a Debian package into a folder, with a suffix on its version. Tests make updates this way.
# Usage: renumber-package.sh PACKAGE SUFFIX FOLDER
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
dpkg-deb --raw-extract "$1" "$scratch/package"
# Also where it asks for its siblings of the same version.
OLD=$(dpkg-deb --field "$1" Version) SUFFIX=$2 perl -pi -e 's/ \K\Q$ENV{OLD}\E/$&$ENV{SUFFIX}/g' "$scratch/package/DEBIAN/control"
dpkg-deb -Zgzip -z1 --build "$scratch/package" "$3" >/dev/null
