# shellcheck shell=bash
# Shared by the build scripts: progress output, the build cache and a private view of apt.
set -euo pipefail
shopt -s inherit_errexit
umask 022

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${KIPPER_CACHE:-/var/cache/kipper-build}
# shellcheck disable=SC1091
SUITE=$(. /etc/os-release && echo "${VERSION_CODENAME:-unknown}")
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
export TOP CACHE SUITE KEYRING

say() { printf '==> %s\n' "$*" >&2; }
warn() { printf '\n*** WARNING: %s\n\n' "$*" >&2; }
die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# fingerprint ARG...: a short hash of the arguments. A file or folder counts by its content.
fingerprint() {
    local input
    for input in "$SUITE" "$@"; do
        if [[ $input == /* && -e $input ]]; then
            find "$input" -type f -print0 | LC_ALL=C sort -z | xargs -0 cat
        else
            echo "$input"
        fi
    done | sha256sum | cut -c1-16
}

# cached NAME KEY FUNCTION: prints the folder that FUNCTION filled, running it only for a new KEY.
# FUNCTION starts in an empty scratch folder and gets the folder to fill as its argument.
cached() {
    local name=$1 result=$CACHE/$1-$2 scratch=$CACHE/scratch/$1 log=$CACHE/$1.log
    mkdir -p "$CACHE"
    (
        flock 9
        [[ -d $result ]] && exit
        say "building $name (log: $log)"
        rm -rf "$scratch" "$result.partial"
        mkdir -p "$scratch" "$result.partial"
        # Run apart: in the condition of an `if` or `||`, bash would ignore failing steps.
        (cd "$scratch" && "$3" "$result.partial") >"$log" 2>&1 &
        wait $! || { tail -n 30 "$log" >&2 && die "building $name failed; see $log"; }
        mv "$result.partial" "$result"
        rm -rf "$scratch"
    ) 9>"$CACHE/$name.lock"
    echo "$result"
}

# publish FOLDER NAME: makes a cached result appear as build/lib/kipper/NAME.
publish() {
    mkdir -p "$(dirname "$TOP/build/lib/kipper/$2")"
    ln -sfn "$1" "$TOP/build/lib/kipper/$2"
}

# source_files: the project's files, relative to its top and ended by NULs. Git is not needed.
source_files() {
    if [[ -e $TOP/.git ]]; then
        git -c safe.directory="$TOP" -C "$TOP" ls-files -z --cached --others --exclude-standard
    else
        find "$TOP" \( -path "$TOP/build" -o -name __pycache__ \) -prune -o ! -type d -printf '%P\0'
    fi
}

# read_lists SUITES SERVERS: sets `suites` and `servers` from lists as people type them. There may be no server.
read_lists() {
    local each
    IFS=', ' read -ra suites <<<"${1,,}"
    IFS=', ' read -ra servers <<<"${2,,}"
    servers=("${servers[@]/apache2/apache}")
    for each in "${suites[@]:-}"; do
        [[ $each =~ ^(bookworm|trixie)$ ]] || die "packages are for bookworm or trixie, not '$each'"
    done
    for each in "${servers[@]}"; do
        [[ $each =~ ^(nginx|apache|lighttpd)$ ]] || die "there is no server '$each'; choose from: nginx, apache, lighttpd"
    done
}

# mirror LABEL: the address that the host's apt uses for "Debian" or "Debian-Security".
mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p
}

# suite_sources TYPE SUITE: apt lines for a suite and, where it has them, its security updates.
suite_sources() {
    local main security
    main=$(mirror Debian)
    security=$(mirror Debian-Security)
    [[ $main ]] || die "apt knows no Debian mirror; run 'apt-get update'"
    echo "$1 [signed-by=$KEYRING] $main $2 main"
    if [[ $security && $2 =~ ^(bookworm|trixie)$ ]]; then
        echo "$1 [signed-by=$KEYRING] $security $2-security main"
    fi
}

# use_apt TYPE SUITE: sets APT to options for package lists of our own, refreshed daily,
# so that the host's apt settings are never changed.
use_apt() {
    local dir=$CACHE/apt/$1-$2
    APT=(-o "Dir::Etc::sourcelist=$dir/sources.list" -o Dir::Etc::sourceparts=-
        -o "Dir::State::lists=$dir/lists" -o "Dir::Cache=$dir/cache"
        -o Dir::State::status=/dev/null -o APT::Sandbox::User=root -o Acquire::Retries=3)
    mkdir -p "$dir/lists/partial" "$dir/cache/archives/partial"
    [[ $(find "$dir" -maxdepth 1 -name updated -mtime -1) ]] && return
    suite_sources "$1" "$2" >"$dir/sources.list"
    apt-get "${APT[@]}" -qq --error-on=any update >&2 && touch "$dir/updated"
}

# source_versions PACKAGE: the versions in the lists of use_apt, newest first.
source_versions() {
    apt-cache "${APT[@]}" showsrc --only-source "$1" | sed -n 's/^Version: //p' | sort -urV
}
