// Package rootfs makes a decoy's file system: read-only layers under a writable one in memory.
package rootfs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

// IDMap returns a user namespace whose ids start at firstUID, for Mount.
func IDMap(firstUID, count int) (*os.File, error) {
	ids := []syscall.SysProcIDMap{{HostID: firstUID, Size: count}}
	// A namespace can only be made with a process in it.
	holder := exec.Command("sleep", "60")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	if err := holder.Start(); err != nil {
		return nil, fmt.Errorf("making a user namespace: %w", err)
	}
	defer func() {
		_ = holder.Process.Kill()
		_ = holder.Wait()
	}()
	return os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Process.Pid))
}

// Mount mounts the layers, topmost first, on ./root, with owners shifted by idMap. It returns
// the writable layer. The calling thread must have private mounts.
// Names are relative because a decoy can read its mount options.
func Mount(layers []string, idMap *os.File, firstUID int) (*os.File, error) {
	var lower []string
	for i, layer := range layers {
		name := strconv.Itoa(i)
		if err := errors.Join(os.Mkdir(name, 0o700), bindShifted(layer, name, idMap)); err != nil {
			return nil, fmt.Errorf("mounting %s with shifted ids: %w", layer, err)
		}
		lower = append(lower, name)
	}
	if err := errors.Join(os.Mkdir("upper", 0o755), os.Chown("upper", firstUID, firstUID), mountOverlay(lower)); err != nil {
		return nil, err
	}
	return os.Open("upper")
}

func bindShifted(source, target string, idMap *os.File) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY, Userns_fd: uint64(idMap.Fd())}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &attributes); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// mountOverlay mounts ./upper over the lower folders, on ./root.
func mountOverlay(lower []string) error {
	options := "upperdir=upper,workdir=work,index=off,metacopy=off,lowerdir=" + strings.Join(lower, ":")
	if err := errors.Join(
		os.Mkdir("work", 0o700),
		os.Mkdir("root", 0o755),
		unix.Mount("overlay", "root", "overlay", unix.MS_NODEV|unix.MS_NOSUID, options),
	); err != nil {
		return fmt.Errorf("mounting an overlay: %w", err)
	}
	return nil
}

// BuildLayer makes a layer at dir from what fill writes. Fill runs with the layers below as its
// root, so links resolve as they will in a decoy, and folders keep their owners and modes.
func BuildLayer(dir string, below []string, fill func() error) error {
	scratch := dir + ".partial"
	defer os.RemoveAll(scratch)
	err := linux.OnThread(func() error {
		unix.Umask(0)
		if err := errors.Join(linux.PrivateMounts(), os.MkdirAll(scratch, 0o700), unix.Chdir(scratch)); err != nil {
			return err
		}
		var lower []string
		for i, layer := range below {
			lower = append(lower, strconv.Itoa(i))
			if err := os.Symlink(layer, lower[i]); err != nil {
				return err
			}
		}
		if err := errors.Join(os.Mkdir("upper", 0o755), mountOverlay(lower)); err != nil {
			return err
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
	return errors.Join(os.RemoveAll(dir), os.Rename(filepath.Join(scratch, "upper"), dir))
}
