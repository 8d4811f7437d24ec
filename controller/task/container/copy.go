package container

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/rootfs"
)

// CopyIn answers calls.CopyIn.
func CopyIn(call ipc.Call, copies calls.Copies) (ipc.None, error) {
	var made []*os.File
	for i, path := range copies.Paths {
		copied, err := copyIn(call.Files[0], call.Files[1+i], string(path), rootfs.Owner{UID: copies.UID, GID: copies.GID})
		if err != nil {
			return ipc.None{}, err
		}
		defer copied.Close()
		made = append(made, copied)
	}
	return ipc.None{}, call.Give(made...)
}

// copyIn makes a file of the decoy's with the content and offset of one of the connection's. It replaces nothing.
func copyIn(root, source *os.File, path string, user rootfs.Owner) (copied *os.File, err error) {
	info, err := source.Stat()
	if err != nil || !info.Mode().IsRegular() || (path != "" && !filepath.IsAbs(path)) {
		return nil, errors.New("it is not a plain file with an absolute path")
	}
	offset, err := source.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	err = linux.InRoot(root, func() (err error) {
		if path == "" {
			if copied, err = os.CreateTemp("/tmp", ""); err == nil {
				err = os.Remove(copied.Name())
			}
		} else if err = rootfs.MkdirAll(filepath.Dir(path), user); err == nil {
			copied, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		}
		return err
	})
	if err == nil {
		// The decoy's disk limit bounds this.
		_, err = io.Copy(copied, io.NewSectionReader(source, 0, info.Size()))
	}
	if err == nil {
		_, err = copied.Seek(offset, io.SeekStart)
	}
	if err == nil {
		err = copied.Chown(user.UID, user.GID)
	}
	if err != nil {
		copied.Close()
		return nil, err
	}
	return copied, nil
}
