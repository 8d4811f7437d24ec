# shellcheck shell=bash disable=SC2034
DEV_PACKAGE=nginx-dev

# compile_module DESTINATION SOURCES DEV_ROOT
compile_module() {
    cp -a "$3/usr/share/nginx/src/." .
    # shellcheck disable=SC1091
    . ./conf_flags
    ./configure "${NGX_CONF_FLAGS[@]}" --add-dynamic-module="$2/module" \
        --with-cc-opt="$MODULE_CFLAGS" --with-ld-opt="$MODULE_LDFLAGS"
    # The adapter's files expect nginx's own headers to declare their hooks.
    make -f objs/Makefile modules CC="cc -include ngx_http_kipper.h"
    cp objs/ngx_http_kipper_module.so "$1"
    sed -n 's/^nginx:abi=//p' debian/libnginx-mod.abisubstvars >"$1/abi"
}
