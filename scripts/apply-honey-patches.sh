#!/bin/bash
# Adds a server's adapter and honey-patches to an unpacked Debian source tree, in place.
# Usage: apply-honey-patches.sh nginx|apache|lighttpd TREE [bookworm|trixie]
#
# TREE must have Debian's own patches applied, as dpkg-source -x leaves it. The release defaults to
# the host's. To compile the tree, put hp-lib/include on the include path and libhp on the library
# path; patches/SERVER/recipe.sh shows what else each server needs.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
export LC_ALL=C

[[ $# -eq 2 || $# -eq 3 ]] || die "usage: $0 nginx|apache|lighttpd TREE [bookworm|trixie]"
folder=$TOP/patches/$1 tree=$2 release=${3:-$SUITE}
[[ -f $folder/recipe.sh ]] || die "there is no server '$1'; choose nginx, apache or lighttpd"
[[ $release =~ ^(bookworm|trixie)$ ]] || die "there are no patches for the release '$release'"
[[ -d $tree ]] || die "'$tree' is not a folder"
# shellcheck source=patches/nginx/recipe.sh
. "$folder/recipe.sh"

# Our sources first, then the hooks, then each flaw. NAME.RELEASE.patch is for that release only.
mkdir -p "$tree/$ADAPTER_DIR"
find "$folder" -mindepth 2 -type f ! -name '*.toml' ! -name '*.patch' ! -path "$folder/module/*" \
    -exec cp -t "$tree/$ADAPTER_DIR" {} +
for diff in "$folder"/adapter/*.patch "$folder"/CVE-*/*.patch; do
    [[ $diff =~ \.(bookworm|trixie)\.patch$ && $diff != *.$release.patch ]] && continue
    patch -d "$tree" -p1 --fuzz=0 --forward --batch --no-backup-if-mismatch <"$diff" ||
        die "${diff#"$TOP/"} does not apply to $tree; is that $release's $PACKAGE, without honey-patches?"
done
