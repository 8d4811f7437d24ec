package seccomp

import (
	"os"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// helperCalls are what every helper may use, whatever their arguments.
var helperCalls = []uint32{
	// Go's runtime
	unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_MADVISE, unix.SYS_FUTEX, unix.SYS_SCHED_YIELD,
	unix.SYS_SCHED_GETAFFINITY, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_GETPID,
	unix.SYS_GETTID, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK,
	unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK, unix.SYS_RESTART_SYSCALL, unix.SYS_EPOLL_CREATE1,
	unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2, unix.SYS_GETRANDOM,
	// Descriptors that it was handed. io.Copy picks sendfile by itself.
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_READV, unix.SYS_WRITEV, unix.SYS_SENDFILE, unix.SYS_SENDMSG,
	unix.SYS_RECVMSG, unix.SYS_CLOSE, unix.SYS_DUP, unix.SYS_DUP3, unix.SYS_FSTAT, unix.SYS_POLL, unix.SYS_PPOLL,
	unix.SYS_SHUTDOWN, unix.SYS_GETSOCKOPT, unix.SYS_SETSOCKOPT, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME,
}

// Files is for reading and making files.
var Files = []uint32{
	unix.SYS_OPENAT, unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2,
	unix.SYS_GETDENTS64, unix.SYS_READLINKAT, unix.SYS_LSEEK, unix.SYS_PREAD64, unix.SYS_PWRITE64,
	unix.SYS_FTRUNCATE, unix.SYS_FSYNC, unix.SYS_COPY_FILE_RANGE, unix.SYS_MEMFD_CREATE,
}

// Ownership is for writing a tree, with its links, owners, modes and times.
var Ownership = []uint32{
	unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_SYMLINKAT, unix.SYS_LINKAT,
	unix.SYS_UMASK, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT,
	unix.SYS_UTIMENSAT,
}

// Accepting is for serving on sockets that are already bound and listening.
var Accepting = []uint32{unix.SYS_ACCEPT4, unix.SYS_RECVFROM, unix.SYS_SENDTO}

// Connecting is for making Unix, TCP and UDP sockets, connecting them, and asking what they have yet to send.
var Connecting = []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_IOCTL}

// Database is what SQLite, its C library and Prometheus's process collector need beside Files.
var Database = []uint32{
	unix.SYS_OPEN, unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS, unix.SYS_READLINK, unix.SYS_GETCWD,
	unix.SYS_MKDIR, unix.SYS_RMDIR, unix.SYS_UNLINK, unix.SYS_FCHMOD, unix.SYS_FCHOWN, unix.SYS_UTIMES,
	unix.SYS_FLOCK, unix.SYS_FALLOCATE, unix.SYS_FDATASYNC, unix.SYS_STATFS, unix.SYS_FSTATFS, unix.SYS_MREMAP,
	unix.SYS_MSYNC, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_GETUID, unix.SYS_GETEUID, unix.SYS_GETGID, unix.SYS_GETEGID,
	unix.SYS_GETPPID, unix.SYS_UNAME, unix.SYS_SYSINFO, unix.SYS_GETRUSAGE, unix.SYS_GETRLIMIT, unix.SYS_PRLIMIT64,
}

// The commands of fcntl leave out F_SETOWN, which would have the kernel signal another process.
var fcntlCommands = []uint32{
	unix.F_DUPFD, unix.F_DUPFD_CLOEXEC, unix.F_GETFD, unix.F_SETFD, unix.F_GETFL, unix.F_SETFL,
	unix.F_GETLK, unix.F_SETLK, unix.F_SETLKW, unix.F_OFD_GETLK, unix.F_OFD_SETLK, unix.F_OFD_SETLKW,
	unix.F_ADD_SEALS, unix.F_GET_SEALS,
}

func helperSockets() code {
	refuse := fail(unix.EPERM)
	kinds := slices.Concat(
		loadSocketType, when(bpf.JumpGreaterThan, unix.SOCK_DGRAM, refuse),
		loadArgument(2), only(unix.EPERM, 0, unix.IPPROTO_TCP, unix.IPPROTO_UDP),
	)
	return slices.Concat(
		loadArgument(0),
		when(bpf.JumpEqual, unix.AF_UNIX, kinds),
		when(bpf.JumpEqual, unix.AF_INET, kinds),
		when(bpf.JumpEqual, unix.AF_INET6, kinds),
		refuse,
	)
}

// Helper returns a filter that allows Go's runtime, the use of descriptors that are already open,
// and the calls in more. It fits the calling process only, whose id it holds.
func Helper(more ...uint32) []byte {
	refuse, self := fail(unix.EPERM), uint32(os.Getpid())
	argumentIs := func(index uint32, values ...uint32) code {
		return slices.Concat(loadArgument(index), only(unix.EPERM, values...))
	}
	ifListed := func(call uint32, rule code) code {
		if !slices.Contains(more, call) {
			return nil
		}
		return when(bpf.JumpEqual, call, rule)
	}
	return assemble(
		loadArchitecture,
		when(bpf.JumpNotEqual, unix.AUDIT_ARCH_X86_64, refuse),
		loadNumber,
		when(bpf.JumpEqual, unix.SYS_CLONE, loadArgument(0),
			when(bpf.JumpBitsSet, newNamespaces, refuse), when(bpf.JumpBitsSet, unix.CLONE_THREAD, allow), refuse),
		when(bpf.JumpEqual, unix.SYS_TGKILL, argumentIs(0, self)),
		when(bpf.JumpEqual, unix.SYS_KILL, argumentIs(0, self)),
		when(bpf.JumpEqual, unix.SYS_FCNTL, argumentIs(1, fcntlCommands...)),
		ifListed(unix.SYS_SOCKET, helperSockets()),
		ifListed(unix.SYS_SOCKETPAIR, argumentIs(0, unix.AF_UNIX)),
		ifListed(unix.SYS_IOCTL, argumentIs(1, unix.SIOCOUTQ)),
		ifListed(unix.SYS_PRLIMIT64, argumentIs(0, 0, self)),
		// The numbers of x32 lie above all of these.
		only(unix.EPERM, slices.Concat(helperCalls, more)...),
	)
}
