#!/bin/bash
# Prints the cached folder of a server's Debian source, with Debian's own fixes applied.
# Usage: debian-source.sh PACKAGE
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

package=$1
use_apt deb-src "$SUITE"
mapfile -t listed < <(source_versions "$package")
[[ ${#listed[@]} -gt 0 ]] || die "Debian's $SUITE lists no source package '$package'"

unpack_newest() {
    local version
    for version in "${listed[@]}"; do
        if apt-get "${APT[@]}" source --download-only "$package=$version"; then
            dpkg-source -x "${package}_${version#*:}.dsc" "$1/source"
            echo "$version" >"$1/version"
            return
        fi
    done
    die "the mirror served none of the listed versions: ${listed[*]}"
}

result=$(cached "$package-source" "$(fingerprint "${listed[@]}")" unpack_newest)
if [[ $(<"$result/version") != "${listed[0]}" ]]; then
    warn "$package $(<"$result/version") is BEHIND ${listed[0]}, which the mirror lists but did" \
        "not serve. This build may lack security fixes. Remove $result to try again."
fi
echo "$result"
