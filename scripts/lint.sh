#!/bin/bash
# Runs every linter. Server adapters follow their servers' styles; the compiler checks those.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$TOP"

say "clang-format and clang-tidy"
make -C hp-lib lint
clang-format --dry-run --Werror controller/task/trace/bpf/*.c
# Each release of clang makes another object, so this compares the sums that `make bpf` noted.
(cd controller/task/trace && sha256sum --check --quiet bpf/exec.sha256) || die "run make bpf"

say "gofmt, go vet and staticcheck"
unformatted=$(gofmt -l controller redaction decoy-images hp-lib patches)
[[ -z $unformatted ]] || die "run gofmt on: $unformatted"
go vet ./...
go vet -tags faults,demo ./controller/common/fault ./redaction/bypass
go tool staticcheck ./...

say "eslint"
# The settings must lie beside the modules that they import.
cp scripts/eslint/eslint.config.mjs build/eslint/
build/eslint/node_modules/.bin/eslint --config build/eslint/eslint.config.mjs controller/recorder/console/page scripts/eslint

say "ruff, mypy and shellcheck"
build/venv/bin/ruff check --quiet
build/venv/bin/ruff format --check --quiet
mapfile -d '' files < <(source_files)
# Tests need no type annotations.
printf '%s\n' "${files[@]}" | grep '\.py$' | grep -vE '(^|/)tests/' | xargs -d '\n' build/venv/bin/mypy
# A shell script is known by its first line, whatever its name.
for file in "${files[@]}"; do
    [[ -f $file ]] || continue
    if [[ $file == *.sh ]] || head -n 1 "$file" | grep -qaE '^#!.*[/ ](ba|da)?sh\b'; then echo "$file"; fi
done | xargs -d '\n' shellcheck --external-sources
