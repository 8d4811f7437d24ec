#!/bin/bash
# Runs a command in a copy of this checkout, inside a newly made Debian root on this kernel.
# The root has nothing but make and sudo. KEEP=1 uses the last root again, with its build cache.
# PURPOSE=NAME uses a root of that name, which is for building and does not see the host's /run.
# Usage: in-fresh-debian.sh bookworm|trixie COMMAND...
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

suite=$1
root=$CACHE/${PURPOSE:-fresh}-$suite
shared="dev proc sys"
[[ ${PURPOSE:-} ]] || shared+=" run"
shift

# The policy file is the last to be written, so a root that was cut short is made again.
if [[ ! ${KEEP:-} || ! -e $root/usr/sbin/policy-rc.d ]]; then
    say "making a Debian $suite root in $root"
    rm -rf --one-file-system "$root"
    mkdir -p "$CACHE"
    suite_sources deb "$suite" | mmdebstrap --quiet --mode=root --variant=minbase \
        --include=make,sudo,ca-certificates "$suite" "$root" -
    # The root reaches package registries as the host does.
    cp /etc/hosts "$root/etc/"
    cp -r /usr/local/share/ca-certificates "$root/usr/local/share/"
    cp /etc/ssl/certs/ca-certificates.crt "$root/usr/local/share/ca-certificates/host.crt"
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
    printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >"$root/etc/pip.conf"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
fi

mkdir -p "$root/src/kipper"
find "$root/src/kipper" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
source_files | tar -C "$TOP" --null --ignore-failed-read -T - -c | tar -C "$root/src/kipper" -x

# pivot_root and not chroot: the kernel gives no user namespace to a process in a chroot.
# shellcheck disable=SC2016
exec unshare --mount --propagation slave bash -ec '
    mount --bind "$0" "$0"
    for shared in $1; do mount --rbind "/$shared" "$0/$shared"; done
    shift
    cd "$0"
    pivot_root . mnt
    umount --lazy /mnt
    cd /src/kipper
    exec env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 "$@"' "$root" "$shared" "$@"
