#!/bin/bash
# Builds the Debian source in the current folder as Debian builds a +b1: the compiled packages
# alone, under a new version. The others, such as apache2-data, stay Debian's. Debian's own next
# rebuild needs them at the source's version, and apt would not go back to that.
# Usage: build-as-rebuild.sh VERSION
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

cat - debian/changelog >debian/changelog.new <<END
$(dpkg-parsechangelog -S Source) ($1) $SUITE; urgency=medium, binary-only=yes

  * Add Kipper's adapter and honey-patches.

 -- $(dpkg-parsechangelog -l "$TOP/debian/changelog" -S Maintainer)  $(date -Rud "@$(($(dpkg-parsechangelog -S Timestamp) + 1))")

END
mv debian/changelog.new debian/changelog
dpkg-buildpackage --build=any --no-sign --no-pre-clean --build-profiles=nocheck
