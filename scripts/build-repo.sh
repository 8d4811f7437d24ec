#!/bin/bash
# Builds Kipper's packages and those of the named servers from Debian's newest sources, and publishes what is new.
# Usage: build-repo.sh REPO 'SUITE...' 'SERVER...'
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

repo=$1
read_lists "$2" "$3"
"$TOP/scripts/install-packages.sh" roots
# The timer and an admin share the roots in which packages are built.
mkdir -p "$CACHE"
exec 8>"$CACHE/repo.lock"
flock 8
version=$(sed -n '1s/.*(\(.*\)).*/\1/p' "$TOP/debian/changelog")

build_and_publish() {
    local suite=$1 part=$2
    "$TOP/scripts/build-packages.sh" "$suite" "$part" &&
        "$TOP/scripts/publish-repo.sh" "$repo" "$suite" "$CACHE/packages-$suite/src/kipper/build/packages"/*.deb
}

# One server whose honey-patches no longer apply must not hold up the others' updates.
failed=()
for suite in "${suites[@]}"; do
    # The root would otherwise trust its list of sources for a day. A server whose source is unchanged comes from the cache.
    rm -f "$CACHE/packages-$suite/var/cache/kipper-build/apt"/*/updated
    parts=("${servers[@]}")
    grep -qsF "/kipper_$version+deb" "$repo/public/dists/$suite/main/binary-amd64/Packages" || parts=(kipper "${parts[@]}")
    for part in "${parts[@]}"; do
        build_and_publish "$suite" "$part" || failed+=("$part for $suite")
    done
done
[[ ${#failed[@]} -eq 0 ]] || die "these were not published, and their last versions stay: ${failed[*]}"
