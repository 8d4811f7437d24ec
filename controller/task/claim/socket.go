package claim

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
)

// Listen answers calls.Listen. It removes nothing but the socket of a controller that has died.
func Listen(call ipc.Call, socket calls.Socket) (ipc.None, error) {
	if socket.IsFirst {
		if err := takeOver(socket); err != nil {
			return ipc.None{}, err
		}
	}
	// A private socket's folder is the state's, which must come back private too.
	folderMode := fs.FileMode(0o755)
	if socket.Mode == 0o600 {
		folderMode = 0o700
	}
	if err := os.MkdirAll(filepath.Dir(socket.Path), folderMode); err != nil {
		return ipc.None{}, err
	}
	listener, err := net.ListenUnix(socket.Network, &net.UnixAddr{Name: socket.Path})
	if err != nil {
		return ipc.None{}, err
	}
	defer listener.Close()
	if err := os.Chmod(socket.Path, socket.Mode); err != nil {
		return ipc.None{}, err
	}
	file, err := listener.File()
	if err != nil {
		return ipc.None{}, err
	}
	defer file.Close()
	listener.SetUnlinkOnClose(false)
	return ipc.None{}, call.Give(file)
}

func takeOver(socket calls.Socket) error {
	if staysTrue(predecessorWait, func() bool {
		conn, err := net.Dial(socket.Network, socket.Path)
		return err == nil && conn.Close() == nil
	}) {
		return fmt.Errorf("another controller is listening on %s", socket.Path)
	}
	if info, err := os.Lstat(socket.Path); err == nil && info.Mode().Type() == fs.ModeSocket {
		os.Remove(socket.Path)
	}
	return nil
}

// ReserveSocket answers calls.ReserveSocket. The kernel refuses all but root and those users, until a chmod.
func ReserveSocket(_ ipc.Call, socket calls.Socket) (ipc.None, error) {
	// The layout and the tags are those of linux/posix_acl_xattr.h and linux/posix_acl.h.
	const version, owner, user, group, mask, others, readWrite = 2, 0x01, 0x02, 0x04, 0x10, 0x20, 6
	type entry struct {
		Tag, Permissions uint16
		ID               uint32
	}
	entries := []entry{{Tag: owner, Permissions: readWrite}}
	for _, uid := range slices.Compact(slices.Sorted(slices.Values(socket.UIDs))) {
		entries = append(entries, entry{user, readWrite, uint32(uid)})
	}
	entries = append(entries, entry{Tag: group}, entry{Tag: mask, Permissions: readWrite}, entry{Tag: others})
	list, err := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, entries)
	if err != nil {
		return ipc.None{}, err
	}
	return ipc.None{}, unix.Lsetxattr(socket.Path, "system.posix_acl_access", list, 0)
}
