#!/bin/bash
# Adds packages to the signed apt repository in REPO/public, which it makes with a new key if need be.
# A version that is published keeps its bytes, since hosts may have fetched it.
# Usage: publish-repo.sh REPO bookworm|trixie PACKAGE...
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

repo=$(realpath -m "$1") suite=$2
shift 2
"$TOP/scripts/install-packages.sh" repo
mkdir -p "$repo"/{conf,public}
exec 9>"$repo/lock"
flock 9

export GNUPGHOME=$repo/gnupg
install -d -m 700 "$GNUPGHOME"
trap 'gpgconf --kill all' EXIT
signing_key() { gpg --quiet --list-secret-keys --with-colons 9>&- | awk -F: '$1 == "fpr" && !found++ { print $10 }'; }
if [[ ! $(signing_key) ]]; then
    [[ ! -e $repo/public/kipper.asc ]] || die "$GNUPGHOME has lost the key that hosts trust; put it back, or remove $repo/public/kipper.asc"
    say "making a signing key in $GNUPGHOME"
    gpg --quiet --batch --passphrase '' --quick-generate-key "Kipper's packages from $(uname -n)" ed25519 sign never 9>&-
fi
key=$(signing_key)
gpg --armor --export "$key" >"$repo/public/kipper.asc"
for each in bookworm trixie; do
    printf 'Origin: Kipper\nLabel: Kipper\nCodename: %s\nArchitectures: amd64\nComponents: main\nSignWith: %s\n\n' "$each" "$key"
done >"$repo/conf/distributions"

manage() { reprepro --silent --basedir "$repo" --outdir "$repo/public" "$@" 9>&-; }

new=()
for package; do
    # shellcheck disable=SC2016
    published=$(manage --list-format '${version}' list "$suite" "$(dpkg-deb --field "$package" Package)")
    if dpkg --compare-versions "$published" lt "$(dpkg-deb --field "$package" Version)"; then new+=("$package"); fi
done
if [[ ${#new[@]} -gt 0 ]]; then manage includedeb "$suite" "${new[@]}"; fi
# This also signs anew after a change of key.
manage export
say "published ${#new[@]} new packages for $suite in $repo/public"
