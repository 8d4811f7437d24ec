# shellcheck shell=bash disable=SC2034
PACKAGE=apache2
ADAPTER_DIR=server

# Debian's layout, flags and choice of static modules. Shared modules whose libraries the host
# lacks are left out; Debian's own builds of those load as they are.
compile() {
    export CPATH=$HP_INCLUDE:$PWD/server LIBRARY_PATH=$HP_LIBRARY
    autoconf
    autoheader
    AWK=awk ./configure --enable-layout=Debian --enable-so --with-program-name=apache2 \
        --with-apr=/usr/bin/apr-1-config --with-apr-util=/usr/bin/apu-1-config \
        --with-pcre=/usr/bin/pcre2-config --enable-pie --enable-mpms-shared=all \
        --with-suexec-bin=/usr/lib/apache2/suexec --enable-log-config=static \
        --enable-mods-shared="all cgi ident imagemap bucketeer case_filter case_filter_in" \
        --enable-mods-static="unixd logio watchdog version" \
        --disable-lua --disable-md --disable-brotli --disable-xml2enc --disable-proxy-html \
        CFLAGS="-pipe $(dpkg-buildflags --get CFLAGS)" LDFLAGS="-Wl,--as-needed $(dpkg-buildflags --get LDFLAGS)" \
        CPPFLAGS="-DPLATFORM='\"Debian\"' -DBUILD_DATETIME='\"\"' $(dpkg-buildflags --get CPPFLAGS)"
    make -j"$(nproc)"
    install -D apache2 "$1/sbin/apache2"
    mkdir "$1/modules"
    find modules server -path '*/.libs/mod_*.so' -exec cp -t "$1/modules" {} +
    strip --strip-debug "$1/sbin/apache2" "$1"/modules/*.so
}
