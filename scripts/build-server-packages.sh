#!/bin/bash
# Builds a server's compiled Debian packages, honey-patched, into build/packages. It installs the
# build's dependencies, so run it through in-fresh-debian.sh.
# Usage: build-server-packages.sh nginx|apache|lighttpd
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

server=$1
# shellcheck source=patches/nginx/recipe.sh
. "$TOP/patches/$server/recipe.sh"
"$TOP/scripts/install-packages.sh" server-packages
apt-get -qq update
make -s -C "$TOP/hp-lib"
debian=$("$TOP/scripts/debian-source.sh" "$PACKAGE")
kipper_version=$(dpkg-parsechangelog -l "$TOP/debian/changelog" -S Version)

# Debian may have rebuilt the source as VERSION+b1, and ours must follow that.
stock_version() {
    local source listed
    source=$(<"$debian/version")
    for listed in "$source" $(apt-cache madison "$PACKAGE" | cut -d'|' -f2); do
        if [[ ${listed%+b[0-9]*} == "$source" ]]; then echo "$listed"; fi
    done | sort -V | tail -n 1
}

# No "+" before the suffix: letters sort first, so Debian's +b1, +deb13u1 and .1 all win over ours.
version=$(stock_version)kipper$kipper_version

build_packages() {
    cp -a "$debian/source" source
    cd source
    export DEBIAN_FRONTEND=noninteractive
    # The last server's dependencies must go, or Apache would pick the Lua that lighttpd brought.
    apt-get -qq autopurge
    apt-get -qq build-dep --no-install-recommends -o APT::Get::Build-Dep-Automatic=true -P nocheck ./
    "$TOP/scripts/apply-honey-patches.sh" "$server" .
    if [[ $server == nginx ]]; then
        sed -i "s|^bin_configure_flags := |&--add-module=$ADAPTER_DIR |" debian/rules
        grep -q -- "--add-module=$ADAPTER_DIR" debian/rules
    fi
    echo "libhp 1 libhp1 (>= $kipper_version)" >>debian/shlibs.local
    PATH=/usr/lib/ccache:$PATH CCACHE_DIR=$CACHE/ccache \
        CPATH=$TOP/hp-lib/include:$PWD/$ADAPTER_DIR LIBRARY_PATH=$TOP/build/lib LD_LIBRARY_PATH=$TOP/build/lib \
        DEB_BUILD_OPTIONS="nocheck noautodbgsym" DEB_CFLAGS_STRIP=-g DPKG_DEB_COMPRESSOR_LEVEL=1 \
        "$TOP/scripts/build-as-rebuild.sh" "$version"
    mv ../*.deb "$1"
}

mapfile -t inputs < <(find "$TOP/patches/$server" -type f ! -name '*.toml' ! -name '*.go' | LC_ALL=C sort)
key=$(fingerprint "$version" "${inputs[@]}" "$TOP/hp-lib/include" "$TOP"/scripts/{build-server-packages,build-as-rebuild,apply-honey-patches}.sh)
result=$(cached "$server-packages" "$key" build_packages)
mkdir -p "$TOP/build/packages"
cp "$result"/*.deb "$TOP/build/packages/"
