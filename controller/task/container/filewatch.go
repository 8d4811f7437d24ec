package container

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

func newFileWatch(uid int) (*os.File, error) { return newGroup(uid, unix.FAN_CLASS_CONTENT) }

// newGroup makes a fanotify group. The kernel allows each user only 128, so it is made as uid.
func newGroup(uid int, kind uint) (group *os.File, err error) {
	err = linux.OnThread(func() error {
		const keepCapabilities, unchanged = 1 << 2, ^uintptr(0) // SECBIT_NO_SETUID_FIXUP
		if err := unix.Prctl(unix.PR_SET_SECUREBITS, keepCapabilities, 0, 0, 0); err != nil {
			return err
		}
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(uid), unchanged); errno != 0 {
			return errno
		}
		descriptor, err := unix.FanotifyInit(kind|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK,
			unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_LARGEFILE)
		group = os.NewFile(uintptr(descriptor), "fanotify")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("fanotify is not available: %w", err)
	}
	return group, nil
}

// TryFileWatch answers calls.TryFileWatch.
func TryFileWatch(_ ipc.Call, uid int) (ipc.None, error) {
	// The group goes with the task, which is quicker than to wait for it here.
	_, err := newFileWatch(uid)
	return ipc.None{}, err
}
