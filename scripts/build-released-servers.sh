#!/bin/bash
# Builds the three servers with the last release's honey-patches, header and library, and prints
# the folder that holds them.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

checkout=$TOP/build/released
rm -rf "$checkout"
mkdir -p "$checkout"
tar -C "$checkout" -xf "$TOP/tests/released/patches.tar.xz"
make -s -C "$checkout/hp-lib" >&2
for server in nginx apache lighttpd; do "$checkout/scripts/build-server.sh" "$server" >&2; done
echo "$checkout/build/lib/kipper/servers"
