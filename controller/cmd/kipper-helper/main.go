// Kipper-helper works on hostile bytes without privileges, in one role. It has no network and an
// empty root, and can touch only the descriptors that a call hands it.
package main

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/jail"
	"kipper/controller/common/seccomp"
	"kipper/controller/helper/admin"
	"kipper/controller/helper/fakenet"
	"kipper/controller/helper/files"
	"kipper/controller/helper/lending"
	"kipper/controller/helper/links"
	"kipper/controller/helper/programs"
	"kipper/controller/helper/redactor"
	"kipper/controller/helper/relay"
	"kipper/controller/helper/traffic"
	"kipper/controller/helper/verifier"
)

func main() { jail.Main(setUp) }

// role is a helper's methods, the system calls that they need, and its memory.
type role struct {
	methods     []ipc.Handler
	systemCalls []uint32
	memoryMB    uint64
}

func roleOf(start jail.Start) (role, error) {
	switch start.Role {
	case calls.Redactor:
		return role{redactor.Methods, seccomp.Files, 1024}, nil
	case calls.Verifier:
		return role{verifier.Methods, seccomp.Files, 2048}, nil
	case calls.Relay:
		return role{relay.Methods, nil, 2048}, nil
	case calls.Lender:
		return role{lending.Methods, []uint32{unix.SYS_SOCKETPAIR, unix.SYS_PREAD64, unix.SYS_PWRITE64, unix.SYS_FTRUNCATE}, 4096}, nil
	case calls.Traffic:
		return role{traffic.Methods, nil, 1024}, nil
	case calls.FakeNetwork:
		return role{fakenet.Methods, slices.Concat(seccomp.Files, seccomp.Accepting), 2048}, nil
	case calls.FileWatch:
		watcher, err := files.NewWatcher()
		return role{watcher.Methods(), []uint32{unix.SYS_READLINKAT, unix.SYS_PREAD64}, 2048}, err
	case calls.ProgramWatch:
		watcher, err := programs.NewWatcher(start.File)
		return role{watcher.Methods(), []uint32{unix.SYS_EPOLL_WAIT}, 2048}, err
	case calls.VisitorFiles:
		ids := []uint32{unix.SYS_GETUID, unix.SYS_GETGID}
		return role{files.VisitorMethods, slices.Concat(seccomp.Files, seccomp.Ownership, ids), 1024}, nil
	case calls.Admin:
		return role{admin.Methods(start.Monitor), []uint32{unix.SYS_SOCKETPAIR}, 512}, nil
	case links.Role:
		return role{links.Methods, nil, 2048}, nil
	}
	return role{}, errors.New("there is no such role")
}

func setUp(start jail.Start) ([]ipc.Handler, error) {
	role, err := roleOf(start)
	if err != nil {
		return nil, err
	}
	terms := jail.Terms{SystemCalls: role.systemCalls, MemoryMB: role.memoryMB}
	if start.Role == calls.VisitorFiles {
		terms.Root = start.File
	}
	return role.methods, start.Enter(terms)
}
