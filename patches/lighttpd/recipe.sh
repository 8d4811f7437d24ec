# shellcheck shell=bash disable=SC2034
PACKAGE=lighttpd
ADAPTER_DIR=src

# Debian's flags, less the modules that need other libraries. Debian's own builds of those load
# as they are.
compile() {
    export CPATH=$HP_INCLUDE LIBRARY_PATH=$HP_LIBRARY
    autoreconf --force --install
    ./configure --disable-dependency-tracking --libdir=/usr/lib/lighttpd \
        --with-openssl --with-pcre2 --with-xxhash --with-zlib \
        CFLAGS="$(dpkg-buildflags --get CFLAGS)" CPPFLAGS="$(dpkg-buildflags --get CPPFLAGS)" \
        LDFLAGS="$(dpkg-buildflags --get LDFLAGS)"
    make -j"$(nproc)" -C src
    install -D src/lighttpd "$1/sbin/lighttpd"
    install -D -t "$1/modules" src/.libs/mod_*.so
    strip --strip-debug "$1/sbin/lighttpd" "$1"/modules/*.so
}
