// Package rootfs makes a decoy's file system: read-only layers under a writable one in memory.
package rootfs

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// IDMap returns a user namespace whose ids start at firstUID, for Mount.
func IDMap(firstUID, count int) (*os.File, error) {
	ids := []syscall.SysProcIDMap{{HostID: firstUID, Size: count}}
	// A namespace can only be made with a process in it.
	holder := exec.Command("sleep", "60")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, Pdeathsig: syscall.SIGKILL}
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
	for i, layer := range layers {
		if err := bindShifted(layer, strconv.Itoa(i), idMap); err != nil {
			return nil, fmt.Errorf("mounting %s with shifted ids: %w", layer, err)
		}
	}
	if err := MountOverlay(len(layers), Owner{firstUID, firstUID}); err != nil {
		return nil, fmt.Errorf("mounting an overlay: %w", err)
	}
	return os.Open("upper")
}

func bindShifted(source, target string, idMap *os.File) error {
	if err := os.Mkdir(target, 0o700); err != nil {
		return err
	}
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

// MountOverlay mounts a new ./upper over the layers ./0, ./1 and so on, on ./root.
func MountOverlay(layers int, root Owner) error {
	for name, mode := range map[string]os.FileMode{"upper": 0o755, "work": 0o700, "root": 0o755} {
		if err := os.Mkdir(name, mode); err != nil {
			return err
		}
	}
	if err := os.Chown("upper", root.UID, root.GID); err != nil {
		return err
	}
	lower := make([]string, layers)
	for i := range lower {
		lower[i] = strconv.Itoa(i)
	}
	options := "upperdir=upper,workdir=work,index=off,metacopy=off,lowerdir=" + strings.Join(lower, ":")
	return unix.Mount("overlay", "root", "overlay", unix.MS_NODEV|unix.MS_NOSUID, options)
}
