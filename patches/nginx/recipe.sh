# shellcheck shell=bash disable=SC2034
PACKAGE=nginx
ADAPTER_DIR=src/hp

# Debian's own flags, so that its dynamic modules load. Those are not built again here.
debian_flags() {
    # shellcheck disable=SC2016
    make -sf debian/rules --eval 'flags: ; @echo $(filter --%,$(bin_configure_flags))' flags |
        tr ' ' '\n' | grep -vE '=dynamic$|^--with-(cc|ld)-opt'
}

compile() {
    local flags cflags ldflags
    mapfile -t flags < <(debian_flags)
    cflags="$(dpkg-buildflags --get CFLAGS) $(dpkg-buildflags --get CPPFLAGS) -fPIC"
    ldflags="$(dpkg-buildflags --get LDFLAGS) -fPIC"
    [[ $2 == honey ]] && flags+=("--add-module=$ADAPTER_DIR")
    CPATH=$HP_INCLUDE ./configure "${flags[@]}" --with-cc-opt="$cflags" --with-ld-opt="$ldflags"
    CPATH=$HP_INCLUDE LIBRARY_PATH=$HP_LIBRARY make -j"$(nproc)" -f objs/Makefile binary
    install -D objs/nginx "$1/sbin/nginx"
    strip --strip-debug "$1/sbin/nginx"
}
