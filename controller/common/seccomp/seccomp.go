// Package seccomp makes the system-call filters of decoys and helpers. Each is an allow-list, so a
// call that nobody thought of fails.
package seccomp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// code is a piece of a filter.
type code = []bpf.Instruction

// The offsets are those of struct seccomp_data.
var (
	loadNumber       = code{bpf.LoadAbsolute{Off: 0, Size: 4}}
	loadArchitecture = code{bpf.LoadAbsolute{Off: 4, Size: 4}}
	// A socket's type shares its argument with flags.
	loadSocketType = append(loadArgument(1), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 0xf})
)

// loadArgument loads the lower half. The kernel ignores the rest of each argument that is tested here.
func loadArgument(index uint32) code { return code{bpf.LoadAbsolute{Off: 16 + 8*index, Size: 4}} }

var allow = code{bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}}

func fail(errno unix.Errno) code {
	return code{bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}

// when runs body, which must return, if the loaded word passes the test.
func when(test bpf.JumpTest, value uint32, body ...code) code {
	joined := slices.Concat(body...)
	return append(code{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(joined))}}, joined...)
}

// only allows the call if the loaded word is one of the values, and otherwise fails it. It tests
// whole runs of values, because the kernel tries a new filter on every call, during the hand-off.
func only(errno unix.Errno, values ...uint32) (rules code) {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	for i, value := range values {
		if i == 0 || values[i-1] != value-1 {
			rules = append(rules, when(bpf.JumpLessThan, value, fail(errno))...)
		}
		if i == len(values)-1 || values[i+1] != value+1 {
			rules = append(rules, when(bpf.JumpLessOrEqual, value, allow)...)
		}
	}
	return append(rules, fail(errno)...)
}

// assemble returns the filter as the kernel takes it.
func assemble(pieces ...code) []byte {
	instructions, err := bpf.Assemble(slices.Concat(pieces...))
	if err != nil {
		panic(err)
	}
	filter, err := binary.Append(nil, binary.NativeEndian, instructions)
	if err != nil {
		panic(err)
	}
	return filter
}

// Install binds every thread of this process to the filter, for good. The caller has set
// no_new_privs on the calling thread.
func Install(filter []byte) error {
	count := len(filter) / unix.SizeofSockFilter
	if count == 0 || count > unix.BPF_MAXINSNS || len(filter)%unix.SizeofSockFilter != 0 {
		return errors.New("the seccomp filter is malformed")
	}
	program := unix.SockFprog{Len: uint16(count), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	// Without the second flag, a thread that cannot be bound is not reported as an error.
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("installing the seccomp filter: %w", errno)
	}
	return nil
}
