package task

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

// mountStore makes the store's folder the recorder's, and mounts it in that one's root under the
// same path. The recorder may have been taken over, so no link in the folder is followed.
func mountStore(_ ipc.Call, folder calls.StoreFolder) (ipc.None, error) {
	if err := os.MkdirAll(folder.Path, 0o700); err != nil {
		return ipc.None{}, err
	}
	if err := giveAway(folder.Path, folder.UID); err != nil {
		return ipc.None{}, fmt.Errorf("giving %s to the recorder: %w", folder.Path, err)
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, folder.Path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return ipc.None{}, err
	}
	defer unix.Close(tree)
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", folder.PID))
	if err != nil {
		return ipc.None{}, err
	}
	defer namespace.Close()
	return ipc.None{}, linux.OnThread(func() error {
		if err := linux.Enter(namespace); err != nil {
			return err
		}
		unix.Umask(0o022)
		// A folder that was deleted is still mounted there.
		_ = unix.Unmount(folder.Path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		root, err := os.OpenRoot("/")
		if err != nil {
			return err
		}
		defer root.Close()
		if err := root.MkdirAll("."+folder.Path, 0o755); err != nil {
			return err
		}
		return unix.MoveMount(tree, "", unix.AT_FDCWD, folder.Path, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

// giveAway changes the owner of a folder, and of what lies directly in it.
func giveAway(dir string, uid int) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Lchown(filepath.Join(dir, entry.Name()), uid, uid); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Chown(dir, uid, uid)
}
