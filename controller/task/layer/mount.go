package layer

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"kipper/controller/common/jail"
	"kipper/controller/common/linux"
	"kipper/controller/common/rootfs"
)

// makeLayer makes a layer at dir from what fill writes. Fill runs with the layers below as its
// root, so links resolve as they will in a decoy, and folders keep their owners and modes.
func makeLayer(dir string, below []string, fill func() error) error {
	scratch := dir + ".partial"
	defer os.RemoveAll(scratch)
	err := linux.OnThread(func() error {
		unix.Umask(0)
		if err := jail.PrivateMounts(); err != nil {
			return err
		}
		if err := os.MkdirAll(scratch, 0o700); err != nil {
			return err
		}
		if err := unix.Chdir(scratch); err != nil {
			return err
		}
		for i, layer := range below {
			if err := os.Symlink(layer, strconv.Itoa(i)); err != nil {
				return err
			}
		}
		if err := rootfs.MountOverlay(len(below), rootfs.Owner{}); err != nil {
			return fmt.Errorf("mounting an overlay: %w", err)
		}
		defer unix.Unmount("root", unix.MNT_DETACH)
		root, err := os.Open("root")
		if err != nil {
			return err
		}
		defer root.Close()
		return linux.InRoot(root, fill)
	})
	if err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(filepath.Join(scratch, "upper"), dir)
}
