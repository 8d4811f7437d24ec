#!/bin/bash
# Installs the Debian packages that are missing. None of them is a web server.
# Usage: install-packages.sh build|test|npm|bpf|upstream|bench|vm|roots|repo|packages|server-packages
# shellcheck disable=SC2034 # The lists are chosen by name.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

build=(
    build-essential ca-certificates ccache debian-archive-keyring dpkg-dev pkg-config xz-utils
    lxc mmdebstrap
    libprotobuf-c-dev protobuf-c-compiler libssl-dev
    protobuf-compiler libprotobuf-dev libnl-3-dev libnet1-dev libcap-dev uuid-dev # CRIU
    libpcre2-dev zlib1g-dev libcrypt-dev libnghttp2-dev
    libapr1-dev libaprutil1-dev autoconf automake libtool libxxhash-dev
)
test=(
    apache2-utils clang-format clang-tidy curl git iproute2 libcmocka-dev nmap openssl procps
    python3-venv shellcheck
    coccinelle libpython3-dev # kipper patches new
    chromium tshark # the console and the captures
)
npm=(npm)
bpf=(clang libbpf-dev llvm)
upstream=(
    libanyevent-perl libdatetime-perl libfcgi-perl libhttp-dav-perl libnet-ssleay-perl
    libprotocol-http2-perl libwww-perl
)
bench=(libpcap-dev libtins-dev valgrind)
vm=(dpkg-dev e2fsprogs mmdebstrap qemu-system-x86)
roots=(ca-certificates debian-archive-keyring mmdebstrap)
repo=(gpg gpg-agent reprepro)
packages=("${build[@]}" debhelper lintian)
server_packages=(build-essential ccache debian-archive-keyring libprotobuf-c-dev libssl-dev protobuf-c-compiler)

[[ $SUITE =~ ^(bookworm|trixie)$ ]] || die "Kipper builds on Debian 12 and 13; this is '$SUITE'"
declare -n wanted=${1//-/_}
missing=()
for package in "${wanted[@]}"; do
    # shellcheck disable=SC2016
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
done
[[ ${#missing[@]} -eq 0 && $(mirror Debian) ]] && exit
[[ $EUID -eq 0 ]] || die "packages are missing (${missing[*]}); run this with sudo"

say "installing ${missing[*]}"
apt-get -qq update
# NEEDRESTART_SUSPEND: a library upgrade must not restart a server that the host already runs.
DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
    apt-get -qq install --no-install-recommends -o Dpkg::Use-Pty=0 "${missing[@]}" >&2
