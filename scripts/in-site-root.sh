#!/bin/bash
# Runs a command as process 1 of a throw-away Debian host: layers under a writable one, and a
# network that is only loopback. It sees no process of the host's, and all its own end with it.
# What it writes goes to SCRATCH/changes. Each FOLDER:PATH makes a folder of the host's appear at PATH.
# Usage: in-site-root.sh LAYER[:LAYER...] SCRATCH [FOLDER:PATH...] -- COMMAND...
set -euo pipefail
umask 022

if [[ $$ != 1 ]]; then
    exec unshare --mount --net --ipc --uts --pid --fork --kill-child --propagation slave "$0" "$@"
fi

layers=$1 scratch=$2 root=$2/root
shift 2
mkdir -p "$scratch"/{changes,work,root}
mount -t overlay overlay -o "lowerdir=$layers,upperdir=$scratch/changes,workdir=$scratch/work" "$root"
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
mount --rbind /dev "$root/dev"
mount -t tmpfs tmpfs "$root/dev/shm"
mount -t tmpfs -o mode=755 tmpfs "$root/run"
mkdir -m 1777 "$root/run/lock"
while [[ $1 != -- ]]; do
    mount --bind -o X-mount.mkdir "${1%:*}" "$root${1##*:}"
    shift
done
shift

hostname web
ip link set lo up
# pivot_root and not chroot: the kernel gives no user namespace to a process in a chroot.
cd "$root"
pivot_root . mnt
umount --lazy /mnt
exec env -i --chdir=/ HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "$@"
