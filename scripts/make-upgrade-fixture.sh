#!/bin/bash
# Makes the files in tests/released again, once released-source.sh names a new release. They are
# committed, so that `make test` needs no history. Run `make test-packages` first.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

source=$("$TOP/scripts/released-source.sh")
fixture=$TOP/tests/released
checkout=$TOP/build/released-checkout

# Only Kipper's own files, from which build-released-servers.sh builds on Debian's sources.
tar -C "$source" -c --sort=name --owner=0 --group=0 --exclude='*.go' --exclude='*.toml' --exclude=tests \
    hp-lib patches scripts/{apply-honey-patches,build-server,debian-source,lib}.sh | xz -9 >"$fixture/patches.tar.xz"

rm -rf "$checkout"
mkdir -p "$checkout"
cp -r "$source/." "$checkout"
make -C "$checkout" runtime apache
PYTHONPATH=$checkout/tests "$TOP/build/venv/bin/python" "$fixture/make_state.py"
rm -rf "$checkout"
