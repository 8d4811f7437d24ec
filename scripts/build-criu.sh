#!/bin/bash
# Builds CRIU from the upstream tarball in Debian's archive. Debian 12's own 3.17 cannot start
# on recent kernels, and Kipper needs the kernel-probe cache in a place of its own.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

diff=$TOP/scripts/criu.patch
older_diff=$TOP/scripts/criu-4.1.patch

fetch_tarball() {
    local suite version
    for suite in sid trixie; do
        use_apt deb-src "$suite" || continue
        for version in $(source_versions criu); do
            # The redactor refuses image fields that it does not know, so stay with known series.
            [[ $version =~ ^4\.[12][.-] ]] || continue
            apt-get "${APT[@]}" source --tar-only "criu=$version" && return
        done
    done
    die "Debian's archive served no CRIU 4.1 or 4.2"
}

build_criu() {
    fetch_tarball
    tar -xf criu_*.orig.tar.*z --strip-components=1
    patch -p1 --fuzz=0 <"$diff"
    if [[ $(echo criu_*.orig.tar.*z) == criu_4.1.* ]]; then
        patch -p1 --fuzz=0 <"$older_diff"
    fi
    # Hide optional libraries, so that the result does not depend on what the host has.
    mkdir pkgconfig
    cp "$(pkg-config --variable=pcfiledir libnl-3.0)"/{libnl-3.0,protobuf,zlib}.pc pkgconfig
    # CRIU runs in other mount namespaces. So it is linked statically, and finds its cache through
    # an inherited descriptor: cacheFD in controller/monitor/criu.
    PKG_CONFIG_LIBDIR=$PWD/pkgconfig make -j"$(nproc)" criu WERROR=0 \
        RUNDIR=/proc/self/fd/4 GMONLDOPT=-static
    install -s criu/criu "$1/criu"
}

result=$(cached criu "$(fingerprint "$TOP/scripts/build-criu.sh" "$diff" "$older_diff")" build_criu)
publish "$result/criu" criu
