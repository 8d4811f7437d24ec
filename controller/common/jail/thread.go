package jail

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Become gives up root for the calling thread, which must come from linux.OnThread. The calls are raw
// because the library's would change every thread.
func Become(uid, gid int) error {
	for _, call := range [][2]int{{unix.SYS_SETGROUPS, 0}, {unix.SYS_SETGID, gid}, {unix.SYS_SETUID, uid}} {
		if _, _, errno := unix.RawSyscall(uintptr(call[0]), uintptr(call[1]), 0, 0); errno != 0 {
			return errno
		}
	}
	return nil
}

// PrivateMounts gives the calling thread a mount namespace whose mounts the host never sees.
func PrivateMounts() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("making a mount namespace: %w", err)
	}
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
}
