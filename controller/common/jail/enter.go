package jail

import (
	"fmt"
	"os"
	"runtime/debug"
	"syscall"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/seccomp"
)

// Terms are what a process may still do in its jail.
type Terms struct {
	// SystemCalls are allowed beside those that any Go program needs.
	SystemCalls []uint32
	MemoryMB    uint64
	// Root is its root directory, in place of an empty one.
	Root *os.File
}

// Enter gives up root for good.
func (s Start) Enter(terms Terms) (err error) {
	if terms.Root == nil {
		if terms.Root, err = emptyRoot(); err != nil {
			return err
		}
	}
	for resource, limit := range map[int]uint64{
		unix.RLIMIT_DATA: terms.MemoryMB << 20, unix.RLIMIT_NOFILE: 1 << 16, unix.RLIMIT_NPROC: 4096,
		unix.RLIMIT_CORE: 0, unix.RLIMIT_MEMLOCK: 0, unix.RLIMIT_MSGQUEUE: 0,
	} {
		if err := lower(resource, limit); err != nil {
			return fmt.Errorf("lowering a resource limit: %w", err)
		}
	}
	if err := dropPrivileges(s.UID, s.GID, terms.Root); err != nil {
		return fmt.Errorf("giving up root: %w", err)
	}
	unix.Umask(0o022)
	// Freed memory can hold pieces of a dump, and must be collected well before the limit.
	debug.SetMemoryLimit(int64(terms.MemoryMB) << 20 / 4)
	// A collection takes longer than a redaction, however small the heap is.
	debug.SetGCPercent(400)
	return seccomp.Install(seccomp.Helper(terms.SystemCalls...))
}

func emptyRoot() (*os.File, error) { return linux.Tmpfs("empty", 4096, 0o555) }

func lower(resource int, limit uint64) error {
	var own syscall.Rlimit
	if err := syscall.Getrlimit(resource, &own); err != nil {
		return err
	}
	limit = min(limit, own.Max)
	return syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit})
}

// dropPrivileges closes root.
func dropPrivileges(uid, gid int, root *os.File) error {
	defer root.Close()
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0); errno != 0 {
		return errno
	}
	if err := unix.Fchdir(int(root.Fd())); err != nil {
		return err
	}
	if err := unix.Chroot("."); err != nil {
		return err
	}
	if err := syscall.Setgroups(nil); err != nil {
		return err
	}
	if err := syscall.Setresgid(gid, gid, gid); err != nil {
		return err
	}
	if err := syscall.Setresuid(uid, uid, uid); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}
