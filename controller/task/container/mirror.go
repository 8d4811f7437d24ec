package container

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kipper/controller/common/rootfs"
)

// newMirror makes the files that calls.Mirror takes.
func newMirror(writable *os.File, marksDir string, user rootfs.Owner) ([]*os.File, error) {
	changes, err := newGroup(user.UID, unix.FAN_CLASS_NOTIF|unix.FAN_REPORT_FID)
	if err != nil {
		return nil, err
	}
	const names = unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVE | unix.FAN_ONDIR
	if err := unix.FanotifyMark(int(changes.Fd()), unix.FAN_MARK_ADD|unix.FAN_MARK_FILESYSTEM, names, int(writable.Fd()), ""); err != nil {
		return nil, fmt.Errorf("watching the writable layer: %w", err)
	}
	busy, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	// Workers look up names that they know, so nobody needs to list the sources or their files.
	if err := cmp.Or(os.MkdirAll(filepath.Dir(marksDir), 0o711), os.RemoveAll(marksDir), os.Mkdir(marksDir, 0o711), os.Chown(marksDir, user.UID, user.GID)); err != nil {
		return nil, err
	}
	// From a mount of its own, ".." leads nowhere.
	marks, err := unix.OpenTree(unix.AT_FDCWD, marksDir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", marksDir, err)
	}
	return []*os.File{changes, os.NewFile(uintptr(busy), "busy"), os.NewFile(uintptr(marks), "marks")}, nil
}
