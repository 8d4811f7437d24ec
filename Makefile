# Kipper's targets. Most need root, for apt, mounts and containers.
#
#   make            build everything, the three servers included
#   make demo       tell the story in the terminal; SERVER=apache or lighttpd for the others
#   make test       lint, then run every test
#   make bench      measure hand-offs and overhead beside their baselines
#   make packages   build Debian packages; SUITES=bookworm or trixie for one release
#   make repo       publish them in a signed apt repository; SERVERS=nginx for one server's

SERVER ?= nginx
SUITES ?= trixie bookworm
REPO ?= /var/lib/kipper-repo
ALL_SERVERS := $(patsubst patches/%/recipe.sh,%,$(wildcard patches/*/recipe.sh))
SERVERS := $(ALL_SERVERS)
MODULES := $(patsubst patches/%/module/recipe.sh,%,$(wildcard patches/*/module/recipe.sh))

export PATH := $(CURDIR)/build/go/bin:$(PATH):/usr/sbin:/sbin
export GOTOOLCHAIN := local
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false
GO := build/go/bin/go
VENV := build/venv/bin
MAKEFLAGS += --no-print-directory
.SILENT:
.NOTPARALLEL:

all: runtime $(SERVERS)

demo: runtime $(SERVER)
	build/bin/kipper demo --server $(SERVER)

test: lint test-units test-e2e

# ---- Building. Slow results are cached by their inputs, in /var/cache/kipper-build.

# A variant has some of the controller's programs built with a tag, in a folder of that name.
PROGRAMS := kipper-monitor kipper-recorder kipper-helper kipper-task kipper-fitter
build-as = $(GO) build -tags $1 -ldflags '-X kipper/controller/common/paths.build=$1/'
variant = $(call build-as,$1) -o build/lib/kipper/$1/ $(2:%=./controller/cmd/%) && \
	ln -sf $(addprefix ../,$(filter-out $2,$(PROGRAMS))) build/lib/kipper/$1/

runtime: kipper libhp modules build/lib/kipper/decoy-init
	scripts/build-criu.sh
	decoy-images/build-root.sh

build-packages:
	scripts/install-packages.sh build
	scripts/find-go.sh

kipper: build-packages
	echo '==> building kipper' >&2
	$(GO) build -o build/bin/kipper ./controller/cmd/kipper
	$(GO) build -o build/lib/kipper/ $(PROGRAMS:%=./controller/cmd/%)
	$(call variant,demo,kipper-monitor kipper-helper)

libhp: build-packages
	$(MAKE) -s -C hp-lib

$(ALL_SERVERS): libhp
	scripts/build-server.sh $@

modules: libhp
	set -e; for server in $(MODULES); do scripts/build-module.sh $$server; done

build/lib/kipper/decoy-init: $(wildcard decoy-images/init/*.[ch])
	mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -O2 -s -Wall -Wextra -Werror -o $@ $(filter %.c,$^)

# After a change to hp-lib/wire.proto.
wire: build-packages
	$(GO) build -o build/tools/ google.golang.org/protobuf/cmd/protoc-gen-go
	$(GO) generate ./controller/common/wire

# After a change to the eBPF program. Its object is committed, so that building needs no clang.
# The Go that bpf2go writes is dropped: trace.go needs none of it.
bpf: build-packages
	scripts/install-packages.sh bpf
	cd controller/task/trace && \
	    $(CURDIR)/$(GO) tool bpf2go -go-package trace -target bpfel exec bpf/exec.c -- \
	        -Wall -Werror -I/usr/include/x86_64-linux-gnu && \
	    rm exec_bpfel.go && sha256sum bpf/exec.c exec_bpfel.o >bpf/exec.sha256

# ---- Testing

test-packages: build-packages $(VENV)/pytest

$(VENV)/pytest: tests/requirements.txt scripts/install-packages.sh
	scripts/install-packages.sh test
	/usr/bin/python3 -m venv build/venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@

build/eslint/node_modules: scripts/eslint/package.json
	command -v npm >/dev/null || scripts/install-packages.sh npm
	install -D -t $(@D) $<
	npm install --prefix $(@D) --silent --ignore-scripts --no-audit --no-fund
	touch $@

lint: test-packages build/eslint/node_modules
	scripts/lint.sh

test-units: test-packages
	$(MAKE) -C hp-lib test
	$(GO) test ./...

test-e2e: all test-packages
	scripts/build-site-root.sh >/dev/null
	$(call build-as,faults) -o build/bin/kipper-faults ./controller/cmd/kipper
	$(call variant,faults,kipper-monitor kipper-task)
	$(VENV)/pytest $(PYTEST)

# 1,000 hand-offs on each server, each searched for leaks, and the whole corpus of innocent requests.
test-long:
	KIPPER_HANDOFFS=1000 KIPPER_CORPUS=100000 $(MAKE) test-e2e PYTEST='-s -k "random_mix or come_and_go or corpus"'

# The test suites in Debian's source packages, on stock and honey-patched builds.
test-upstream: all test-packages
	scripts/install-packages.sh upstream
	$(VENV)/pytest -s tests/upstream $(PYTEST)

# Three nodes and a real OpenSearch. It needs micromamba.
test-fleet: all test-packages
	$(VENV)/pytest tests/fleet $(PYTEST)

FUZZ_TIME ?= 10m
fuzz: build-packages
	$(GO) test ./redaction -run NONE -fuzz FuzzImages -fuzztime $(FUZZ_TIME)
	$(GO) test ./redaction -run NONE -fuzz FuzzKeepList -fuzztime $(FUZZ_TIME)
	$(GO) test ./redaction -run NONE -fuzz FuzzDifference -fuzztime $(FUZZ_TIME)
	$(GO) test ./controller/common/wire -run NONE -fuzz FuzzDecode -fuzztime $(FUZZ_TIME)
	$(GO) test ./controller/helper/lending -run NONE -fuzz FuzzRebuildAnswer -fuzztime $(FUZZ_TIME)

# The README's two commands in a newly made Debian root, with that release's servers and libraries.
test-debian12: SUITE = bookworm
test-debian13: SUITE = trixie
test-debian12 test-debian13: build-packages
	scripts/in-fresh-debian.sh $(SUITE) sh -c 'sudo make demo && sudo make test'

# Containment under cgroup v2, systemd and AppArmor. Run test-debian13 first.
test-vm:
	scripts/install-packages.sh vm
	scripts/in-virtual-machine.sh -v tests/test_containment.py $(PYTEST)

# ---- Packaging. Packages are built and installed only in roots and machines of their own.

packages:
	scripts/install-packages.sh roots
	set -e; for suite in $(SUITES); do scripts/build-packages.sh $$suite; done

repo:
	scripts/build-repo.sh '$(REPO)' '$(SUITES)' '$(SERVERS)'

repo-timer:
	scripts/install-repo-timer.sh '$(REPO)' '$(SUITES)' '$(SERVERS)'

# The admins' page for each server, and an upgrade from the last release, in virtual machines.
test-install: PACKAGE_TESTS = test_admins_page.py test_package_upgrade.py
test-vagrant: PACKAGE_TESTS = test_vagrant.py
test-rebuild: PACKAGE_TESTS = test_rebuild.py
test-repo: PACKAGE_TESTS = test_repo.py
test-vagrant: SUITES = trixie
test-install test-vagrant test-rebuild test-repo: packages test-packages
	scripts/install-packages.sh vm
	SUITES='$(SUITES)' $(VENV)/pytest $(addprefix packaging/tests/,$(PACKAGE_TESTS)) $(PYTEST)

# ---- Measuring

# QUICK=1 takes fewer samples. BENCH=--help shows how to choose among the experiments.
bench: all test-packages
	scripts/install-packages.sh bench
	scripts/build-site-root.sh >/dev/null
	$(VENV)/python -m benchmarks $(BENCH)

bench-parts: build-packages
	scripts/install-packages.sh bench
	$(GO) test -p 1 -run NONE -bench . -benchtime 2s -count 3 ./controller/...

clean:
	rm -rf build

.PHONY: all demo test runtime build-packages kipper libhp modules $(ALL_SERVERS) wire bpf test-packages lint \
	test-units test-e2e test-long test-upstream test-fleet fuzz test-debian12 test-debian13 test-vm \
	packages repo repo-timer test-install test-vagrant test-rebuild test-repo bench bench-parts clean
