#!/bin/bash
# Runs `kipper patches new` on each CVE patch in a server's debian/patches, and compiles what it
# writes beside the catalogue. Prints one line for each: compiles, breaks or refused, and the name.
# Usage: survey-fixes.sh nginx|apache|lighttpd [DEBIAN_SOURCE RELEASE]
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

server=$1 source=$(realpath "${2:-$TOP/build/lib/kipper/sources/$1}") release=${3:-$SUITE}
# shellcheck source=patches/nginx/recipe.sh
. "$TOP/patches/$server/recipe.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PATH=/usr/lib/ccache:$PATH CCACHE_DIR=$CACHE/ccache CCACHE_NOHASHDIR=1 CCACHE_BASEDIR=$work/tree
export DEB_BUILD_MAINT_OPTIONS=hardening=+all DEB_BUILD_PATH=.
export HP_INCLUDE=$TOP/hp-lib/include HP_LIBRARY=$TOP/build/lib

# build ID PATCH: the catalogue's own patch for that flaw, if any, gives way to the new one.
build() {
    local own=$TOP/patches/$server/$1/honey.patch
    cd "$work" && rm -rf tree out && cp -a "$source" tree && mkdir out && cd tree
    "$TOP/scripts/apply-honey-patches.sh" "$server" . "$release"
    [[ ! -e $own ]] || patch -p1 --reverse <"$own"
    patch -p1 --fuzz=0 --batch <"$2"
    compile "$work/out" honey
}

for fix in "$source"/debian/patches/*CVE-*; do
    [[ -e $fix ]] || continue
    name=$(basename "$fix")
    if ! why=$("$TOP/build/bin/kipper" patches new --from "$fix" --source "$source" --output "$work/$name" 2>&1); then
        echo "refused $name: $(head -1 <<<"${why##*"$fix: "}")"
        continue
    fi
    # Run apart: in the condition of an `if`, bash would ignore failing steps.
    build "$(grep -oE 'CVE-[0-9]+-[0-9]+' <<<"$name")" "$work/$name/honey.patch" >"$work/log" 2>&1 &
    if wait $!; then echo "compiles $name"; else echo "breaks $name: $(tail -1 "$work/log")"; fi
done
