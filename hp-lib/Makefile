# libhp and its unit tests. Everything is written under $(BUILD).
BUILD ?= ../build
OBJ := $(BUILD)/obj/hp-lib
LIB := $(BUILD)/lib

CPPFLAGS += -D_GNU_SOURCE -Iinclude -Isrc -Imarks -isystem $(OBJ)
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
# -fno-builtin-malloc: the compiler must not fold libhp's own malloc and memset into calloc.
# -mno-avx512f: session.c wipes registers that only such code would use.
CFLAGS += -mno-avx512f -std=gnu11 -Wall -Wextra -Wconversion -Wno-unused-parameter -Werror -fno-builtin-malloc
LDLIBS := -lprotobuf-c -lssl -lcrypto

SOURCES := $(wildcard src/*.c) $(OBJ)/wire.pb-c.c
HEADERS := $(wildcard include/*.h src/*.h marks/*.def)

LINK = mkdir -p $(@D) && \
    $(CC) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-plt \
    -shared -Wl,-soname,libhp.so.1,-z,now,-z,relro,-z,defs -o $@ $(filter %.c,$^) $(LDLIBS)

all: $(LIB)/libhp.so.1 $(LIB)/libhp-module.a test-builds
test-builds: $(LIB)/keep-all/libhp.so.1 $(LIB)/watch-writes/libhp.so.1

$(LIB)/libhp.so.1: $(SOURCES) $(HEADERS) Makefile
	$(LINK)
	ln -sf libhp.so.1 $(LIB)/libhp.so

# Traps and lending alone, for the modules of stock servers.
MODULE_PARTS := answer channel descriptors flood honeytoken loan marks plan policy question report \
    state table trap waiting written

$(LIB)/libhp-module.a: $(MODULE_PARTS:%=src/%.c) $(OBJ)/wire.pb-c.c $(HEADERS) Makefile
	mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-plt \
	    -r -o $(OBJ)/module.o $(filter %.c,$^)
	$(AR) rcsD $@ $(OBJ)/module.o

# For tests. A decoy gets every block that its connection owns, as if the client pointed at all.
$(LIB)/keep-all/libhp.so.1: $(SOURCES) $(HEADERS) Makefile
	$(LINK) -DHP_KEEP_ALL

# The same, and it also notes each session that writes into another's block.
$(LIB)/watch-writes/libhp.so.1: $(SOURCES) testing/watch_writes.c $(HEADERS) Makefile
	$(LINK) -DHP_KEEP_ALL -DHP_WATCH_WRITES

$(OBJ)/wire.pb-c.c: wire.proto
	mkdir -p $(OBJ)
	protoc-c --c_out=$(OBJ) $<

# The address sanitizer replaces malloc itself, so unit tests call heap.c without malloc.c.
# Tests of a sealed process need libhp's malloc, and run under the other sanitizer alone.
UNIT_TESTS := $(patsubst tests/%.c,$(OBJ)/%,$(wildcard tests/*_test.c))
SANITIZE := -fno-sanitize-recover=all -U_FORTIFY_SOURCE

$(OBJ)/%_test: tests/%_test.c $(SOURCES) $(HEADERS) $(wildcard tests/*.h)
	$(CC) $(CPPFLAGS) $(CFLAGS) -O1 $(SANITIZE) -fsanitize=address,undefined -o $@ $< \
	    $(filter-out src/malloc.c src/rwlock.c,$(SOURCES)) $(LDLIBS) -lcmocka

$(addprefix $(OBJ)/,owned_test seal_test session_test worker_test): \
    $(OBJ)/%: tests/%.c $(SOURCES) $(HEADERS) $(wildcard tests/*.h)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -fsanitize=undefined -o $@ $< $(SOURCES) $(LDLIBS) -lcmocka

test: $(UNIT_TESTS)
	set -e; for test in $^; do $$test; done

lint: $(OBJ)/wire.pb-c.c
	clang-format --dry-run --Werror include/*.h src/*.[ch] test*/*.[ch] ../decoy-images/init/*.[ch]
	printf '%s\n' src/*.c tests/*.c ../decoy-images/init/*.c | \
	    xargs -P 2 -I FILE clang-tidy --quiet FILE -- $(CPPFLAGS) -std=gnu11
	clang-tidy --quiet testing/*.c -- $(CPPFLAGS) -std=gnu11 -DHP_WATCH_WRITES

.PHONY: all test-builds test lint
