#!/bin/bash
# Runs pytest in a Debian 13 virtual machine, which has systemd, cgroup v2 alone and AppArmor.
# It uses the build in the root that `make test-debian13` leaves. The machine has no network.
# Usage: in-virtual-machine.sh PYTEST_ARGUMENT...
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

checkout=$CACHE/fresh-trixie/src/kipper
[[ -x $checkout/build/venv/bin/pytest ]] || die "there is no Debian 13 build; run 'make test-debian13'"
packages=linux-image-cloud-amd64,systemd-sysv,udev,apparmor,lxc,python3,apache2-utils,iproute2,procps
packages+=,libprotobuf-c1,libnghttp2-14,libxxhash0

make_root() {
    suite_sources deb trixie | mmdebstrap --mode=root --variant=minbase --include="$packages" trixie "$1/root" -
}
root=$(cached vm-root "$(fingerprint "$packages")" make_root)/root

work=$(mktemp -d "$CACHE/vm.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
cp -al "$root" "$work/root"
mkdir -p "$work/root/src/kipper/build"
cp -al "$checkout"/{tests,pyproject.toml} "$work/root/src/kipper/"
cp -al "$checkout"/build/{bin,lib,venv} "$work/root/src/kipper/build/"
find "$checkout/build/lib" -type l -lname '/*' -printf '%l\n' | while read -r built; do
    mkdir -p "$(dirname "$work/root$built")"
    cp -al "$CACHE/fresh-trixie$built" "$work/root$built"
done

cat >"$work/root/run-tests" <<END
#!/bin/bash
cd /src/kipper
echo "cgroups: \$(stat -fc%T /sys/fs/cgroup); AppArmor: \$(cat /sys/module/apparmor/parameters/enabled); \$(uname -r)"
KIPPER_SLOWDOWN=20 build/venv/bin/pytest --color=no ${*@Q} && echo "ALL PASSED"
END
chmod +x "$work/root/run-tests"
cat >"$work/root/etc/systemd/system/tests.service" <<END
[Service]
Type=oneshot
ExecStart=/run-tests
ExecStopPost=/usr/bin/systemctl poweroff --force
StandardOutput=file:/dev/ttyS0
END
mkfs.ext4 -q -d "$work/root" "$work/disk" 4G

say "booting"
# One CPU: with two, QEMU 7.2 can crash a guest kernel that patches its own code, as for a tracepoint.
timeout 3600 qemu-system-x86_64 -accel tcg -cpu qemu64 -smp 1 -m 3G -nic none -nographic -no-reboot \
    -kernel "$root/vmlinuz" -initrd "$root/initrd.img" -drive "file=$work/disk,format=raw,if=virtio" \
    -append 'root=/dev/vda rw quiet console=ttyS0 panic=-1 systemd.show_status=0 systemd.unit=tests.service' \
    </dev/null | tee "$work/console"
grep -q '^ALL PASSED' "$work/console"
