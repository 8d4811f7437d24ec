#!/bin/bash
# Prints a cached folder with OpenSearch and its Java, from conda-forge. Debian does not have it.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

package=opensearch=3.5.0
folder=$CACHE/${package/=/-}
if [[ ! -x $folder/bin/opensearch ]]; then
    command -v micromamba >/dev/null || die "micromamba is needed to install OpenSearch from conda-forge"
    say "installing $package"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$package" >&2
fi
echo "$folder"
