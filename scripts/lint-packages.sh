#!/bin/bash
# Fails on each lintian error in build/packages, unless Debian's own package of that name has it too.
# Run it through in-fresh-debian.sh.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

"$TOP/scripts/install-packages.sh" packages

# errors PACKAGE...: each error's package and tag.
errors() { lintian --allow-root --fail-on none --tag-display-limit 0 "$@" | awk '$1 == "E:" { print $2, $3 }' | sort -u; }

check() {
    local names
    errors "$TOP"/build/packages/*.deb >ours
    mapfile -t names < <(cut -d: -f1 ours | sort -u | grep -vE 'kipper|^libhp')
    touch debians
    if [[ ${#names[@]} -gt 0 ]]; then
        apt-get download "${names[@]}"
        errors ./*.deb >debians
    fi
    ! comm -23 ours debians | grep .
}

cached lintian "$(fingerprint "$TOP/build/packages" "$TOP/scripts/lint-packages.sh")" check >/dev/null
