// Package confine says how a decoy's process is confined, and checks from outside that it is.
// CRIU gives a restored process none of its container's confinement, so it goes into the images.
package confine

import (
	"encoding/binary"
	"sync"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// denied are the usual ways out of a container, and large parts of the kernel that a web server's
// account has no use for.
var denied = []uint32{
	unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_CHROOT, unix.SYS_PIVOT_ROOT,
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN,
	unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
	unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_NAME_TO_HANDLE_AT, unix.SYS_FANOTIFY_INIT,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SECCOMP,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_IO_SETUP,
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_KCMP,
	unix.SYS_PIDFD_GETFD, unix.SYS_PROCESS_MADVISE, unix.SYS_VMSPLICE, unix.SYS_MODIFY_LDT,
	unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES, unix.SYS_MBIND, unix.SYS_SET_MEMPOLICY,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD,
	unix.SYS_KEXEC_FILE_LOAD, unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT,
	unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_SYSLOG, unix.SYS_IOPL, unix.SYS_IOPERM,
	unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME, unix.SYS_USELIB, unix.SYS_SYNC,
}

const (
	newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	// Calls from here up are newer than this list. Programs fall back when they are missing.
	firstUnreviewed = unix.SYS_PROCESS_MRELEASE
)

// Offsets in struct seccomp_data.
var (
	loadNumber       = bpf.LoadAbsolute{Off: 0, Size: 4}
	loadArchitecture = bpf.LoadAbsolute{Off: 4, Size: 4}
)

func loadArgument(index uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: 16 + 8*index, Size: 4} }

var allow = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}

func fail(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// when runs body, which must return, if the loaded word passes the test.
func when(test bpf.JumpTest, value uint32, body ...bpf.Instruction) []bpf.Instruction {
	return append([]bpf.Instruction{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(body))}}, body...)
}

// socketRules allow Unix sockets, TCP, UDP, ping and the netlink that `ip` and `ss` use. Other
// kinds would load kernel modules.
func socketRules() []bpf.Instruction {
	only := func(protocols ...uint32) []bpf.Instruction {
		rules := []bpf.Instruction{loadArgument(2)}
		for _, protocol := range protocols {
			rules = append(rules, when(bpf.JumpEqual, protocol, allow)...)
		}
		return append(rules, fail(unix.EPROTONOSUPPORT))
	}
	// With protocol 0, a type above SOCK_RAW would pick SCTP or DCCP.
	internet := []bpf.Instruction{loadArgument(1), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 0xf}}
	internet = append(internet, when(bpf.JumpGreaterThan, unix.SOCK_RAW, fail(unix.ESOCKTNOSUPPORT))...)
	internet = append(internet, only(0, unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6)...)

	rules := append([]bpf.Instruction{loadArgument(0)}, when(bpf.JumpEqual, unix.AF_UNIX, allow)...)
	rules = append(rules, when(bpf.JumpEqual, unix.AF_INET, internet...)...)
	rules = append(rules, when(bpf.JumpEqual, unix.AF_INET6, internet...)...)
	rules = append(rules, when(bpf.JumpEqual, unix.AF_NETLINK, only(unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG)...)...)
	return append(rules, fail(unix.EAFNOSUPPORT))
}

func rules() []bpf.Instruction {
	program := []bpf.Instruction{loadArchitecture}
	add := func(more []bpf.Instruction) { program = append(program, more...) }
	add(when(bpf.JumpNotEqual, unix.AUDIT_ARCH_X86_64, fail(unix.ENOSYS)))
	program = append(program, loadNumber)
	add(when(bpf.JumpGreaterOrEqual, firstUnreviewed, fail(unix.ENOSYS)))
	// Its flags lie behind a pointer, where a filter cannot look. glibc then uses clone.
	add(when(bpf.JumpEqual, unix.SYS_CLONE3, fail(unix.ENOSYS)))
	for _, number := range denied {
		add(when(bpf.JumpEqual, number, fail(unix.EPERM)))
	}
	clone := append([]bpf.Instruction{loadArgument(0)}, when(bpf.JumpBitsSet, newNamespaces, fail(unix.EPERM))...)
	add(when(bpf.JumpEqual, unix.SYS_CLONE, append(clone, allow)...))
	add(when(bpf.JumpEqual, unix.SYS_SOCKET, socketRules()...))
	add(when(bpf.JumpEqual, unix.SYS_SOCKETPAIR, socketRules()...))
	return append(program, allow)
}

// Seccomp returns the filter as the kernel takes it.
var Seccomp = sync.OnceValue(func() []byte {
	instructions, err := bpf.Assemble(rules())
	if err != nil {
		panic(err)
	}
	program, err := binary.Append(nil, binary.NativeEndian, instructions)
	if err != nil {
		panic(err)
	}
	return program
})
