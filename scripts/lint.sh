#!/bin/bash
# Runs every linter. Server adapters follow their servers' styles; the compiler checks those.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$TOP"

say "clang-format and clang-tidy"
make -C hp-lib lint

say "gofmt, go vet and staticcheck"
unformatted=$(gofmt -l controller redaction decoy-images patches)
[[ -z $unformatted ]] || die "run gofmt on: $unformatted"
go vet ./...
go vet -tags faults ./controller/fault
go tool staticcheck ./...

say "ruff, mypy and shellcheck"
build/venv/bin/ruff check --quiet
build/venv/bin/ruff format --check --quiet
build/venv/bin/mypy benchmarks
shellcheck --external-sources .ci/run scripts/*.sh decoy-images/*.sh patches/*/recipe.sh tests/*/*.sh
