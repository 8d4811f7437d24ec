package decoy

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

// Watches are what a decoy is watched through. They are made while it is warm, and go with it.
// Each file is nil if its error is set.
type Watches struct {
	Packets, Files       *os.File
	PacketsErr, FilesErr error
}

// NewFileWatch makes a fanotify group. The kernel allows each user only 128, so it is made as uid.
func NewFileWatch(uid int) (group *os.File, err error) {
	err = linux.OnThread(func() error {
		const keepCapabilities, unchanged = 1 << 2, ^uintptr(0) // SECBIT_NO_SETUID_FIXUP
		if err := unix.Prctl(unix.PR_SET_SECUREBITS, keepCapabilities, 0, 0, 0); err != nil {
			return err
		}
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(uid), unchanged); errno != 0 {
			return errno
		}
		descriptor, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK,
			unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_LARGEFILE)
		group = os.NewFile(uintptr(descriptor), "fanotify")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("fanotify is not available: %w", err)
	}
	return group, nil
}

// Listing describes the files that it has beyond the base image and the server's libraries.
func (d *Decoy) Listing() *os.File { return d.libraries.below.built.Listing }
