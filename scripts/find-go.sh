#!/bin/bash
# Links build/go to a Go that is new enough: the host's, or Debian's backport unpacked in the cache.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

series=$(sed -n 's/^go \(1\.[0-9]*\).*/\1/p' "$TOP/go.mod")

unpack_go() {
    use_apt deb trixie-backports
    apt-get "${APT[@]}" download "golang-$series-go" "golang-$series-src"
    for package in ./*.deb; do dpkg -x "$package" "$1"; done
}

have=$(GOTOOLCHAIN=local go env GOVERSION 2>/dev/null || echo go0)
if dpkg --compare-versions "${have#go}" ge "$series"; then
    root=$(GOTOOLCHAIN=local go env GOROOT)
else
    root=$(cached go "$series" unpack_go)/usr/lib/go-$series
fi
mkdir -p "$TOP/build"
ln -sfn "$root" "$TOP/build/go"
