#!/bin/bash
# Prints a cached folder with the project as it was last released, which upgrades are tested from.
# It needs git's history.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

commit=b674507

unpack() { git -c safe.directory="$TOP" -C "$TOP" archive "$commit" | tar -x -C "$1"; }

cached released-source "$commit" unpack
