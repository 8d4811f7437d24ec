# shellcheck shell=bash disable=SC2034
DEV_PACKAGE=apache2-dev

# compile_module DESTINATION SOURCES DEV_ROOT
compile_module() {
    local headers=$3/usr/include/apache2
    # shellcheck disable=SC2046,SC2086 # Each is a list of flags.
    cc -shared -Wall -Werror -fvisibility=hidden -flto $MODULE_CFLAGS $(apr-1-config --cppflags --includes) \
        -I"$headers" -I"$2/adapter" -o "$1/mod_kipper.so" \
        "$2/module/mod_kipper.c" "$2"/adapter/ap_hp_{headers,loan,trap}.c $MODULE_LDFLAGS $MODULE_LIBRARIES
    sed -n 's/^#define MODULE_MAGIC_NUMBER_MAJOR  */apache2-api-/p' "$headers/ap_mmn.h" >"$1/abi"
}
