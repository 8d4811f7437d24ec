#!/bin/bash
# Builds the module that gives a stock server its traps, against Debian's package of headers.
# Usage: build-module.sh nginx|apache
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

server=$1
folder=$TOP/patches/$server
# A recipe sets DEV_PACKAGE, and defines compile_module. That also writes `abi`, which the package depends on.
# shellcheck source=patches/nginx/module/recipe.sh
. "$folder/module/recipe.sh"
archive=$TOP/build/lib/libhp-module.a

export DEB_BUILD_MAINT_OPTIONS=hardening=+all DEB_BUILD_PATH=.
MODULE_CFLAGS="$(dpkg-buildflags --get CFLAGS) $(dpkg-buildflags --get CPPFLAGS) -fPIC -fno-plt -I$TOP/hp-lib/include"
# The module must call its own copies, even in a honey-patched server that has the same names.
MODULE_LDFLAGS="$(dpkg-buildflags --get LDFLAGS) -Wl,-Bsymbolic,--exclude-libs,ALL"
export MODULE_LIBRARIES="$archive -lprotobuf-c"

# Installing the package would bring in a web server's tools.
unpack_headers() {
    use_apt deb "$SUITE"
    apt-get "${APT[@]}" download "$DEV_PACKAGE"
    dpkg -x ./*.deb "$1"
}

build() {
    compile_module "$1" "$folder" "$headers"
    strip --strip-debug "$1"/*.so
}

headers=$(cached "$DEV_PACKAGE" "$(fingerprint "$(declare -f unpack_headers)")" unpack_headers)
inputs=("$folder/module" "$folder/adapter" "$archive" "$TOP/scripts/build-module.sh")
module=$(cached "$server-module" "$(fingerprint "${inputs[@]}")" build)
publish "$module" "modules/$server"
