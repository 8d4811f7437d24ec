#!/bin/bash
# Builds a server twice from Debian's source with the same flags: stock, and honey-patched.
# Usage: build-server.sh nginx|apache|lighttpd
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

server=$1
folder=$TOP/patches/$server
apply=$TOP/scripts/apply-honey-patches.sh
# A recipe sets PACKAGE and ADAPTER_DIR, and defines `compile DESTINATION stock|honey`.
# shellcheck source=patches/nginx/recipe.sh
. "$folder/recipe.sh"
debian=$("$TOP/scripts/debian-source.sh" "$PACKAGE")

export PATH=/usr/lib/ccache:$PATH CCACHE_DIR=$CACHE/ccache CCACHE_NOHASHDIR=1
export DEB_BUILD_MAINT_OPTIONS=hardening=+all DEB_BUILD_PATH=.
export HP_INCLUDE=$TOP/hp-lib/include HP_LIBRARY=$TOP/build/lib

build_stock() {
    cp -a "$debian/source/." .
    CCACHE_BASEDIR=$PWD compile "$1" stock
}

build_honey() {
    cp -a "$debian/source/." .
    "$apply" "$server" .
    CCACHE_BASEDIR=$PWD compile "$1" honey
}

mapfile -t inputs < <(find "$folder" -mindepth 2 -type f ! -name '*.toml' ! -path "$folder/module/*" | LC_ALL=C sort)
common=("$debian/version" "$folder/recipe.sh" "$TOP/scripts/build-server.sh")
stock=$(cached "$server-stock" "$(fingerprint "${common[@]}")" build_stock)
honey=$(cached "$server" "$(fingerprint "${common[@]}" "$apply" "${inputs[@]}" "$HP_INCLUDE")" build_honey)
publish "$stock" "servers/$server-stock"
publish "$honey" "servers/$server"
# `kipper patches new` reads it.
publish "$debian/source" "sources/$server"
