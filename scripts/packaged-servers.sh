#!/bin/bash
# Prints the versions of Debian's servers on which `make packages` has built, for caches' keys.
# Usage: packaged-servers.sh bookworm|trixie
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

find "$TOP/build/packages/$1" -regex '.*/\(nginx\|apache2\|lighttpd\)_.*' -printf '%f\n' | sed 's/kipper.*//' | sort
