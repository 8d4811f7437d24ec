#!/bin/bash
# Installs and starts a systemd timer that runs build-repo.sh from this folder, with the same arguments.
# Usage: install-repo-timer.sh REPO 'SUITE...' 'SERVER...'
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

repo=$(realpath -m "$1")
read_lists "$2" "$3"
[[ $EUID -eq 0 ]] || die "this needs root; use sudo"
[[ $TOP$repo != *[\"\\\$%]* ]] || die "a unit cannot name a folder with a quote, a backslash, \$ or % in its path"
[[ ! $(find "$TOP" "$TOP/scripts" -maxdepth 1 ! -user root -print -quit) ]] ||
    warn "the timer runs $TOP as root, and another user can change it"

cat >/etc/systemd/system/kipper-repo.service <<END
[Unit]
Description=Publish honey-patched builds of Debian's newest servers
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
Environment=HOME=/root
ExecStart="$TOP/scripts/build-repo.sh" "$repo" "${suites[*]}" "${servers[*]}"
TimeoutStartSec=4h
Nice=19
IOSchedulingClass=idle
END
cat >/etc/systemd/system/kipper-repo.timer <<END
[Unit]
Description=Look for Debian's updates of the honey-patched servers

[Timer]
OnCalendar=hourly
RandomizedDelaySec=15min
Persistent=true

[Install]
WantedBy=timers.target
END
systemctl daemon-reload
systemctl enable --now kipper-repo.timer
