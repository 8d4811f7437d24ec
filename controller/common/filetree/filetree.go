// Package filetree writes files, on a thread or in a process that is rooted in a decoy's.
package filetree

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"kipper/controller/common/rootfs"
)

// File is a file to write.
type File struct {
	Path     string
	Mode     fs.FileMode
	Owner    rootfs.Owner
	Modified time.Time
	Content  io.Reader
}

// Write replaces a file. Folders that it has to make belong to root.
func Write(file File, root rootfs.Owner) error {
	if err := rootfs.MkdirAll(filepath.Dir(file.Path), root); err != nil {
		return err
	}
	if err := os.Remove(file.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	target, err := os.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, file.Mode.Perm())
	if err != nil {
		return err
	}
	if err := target.Chown(file.Owner.UID, file.Owner.GID); err != nil {
		return errors.Join(err, target.Close())
	}
	_, err = io.Copy(target, file.Content)
	if err := errors.Join(err, target.Close()); err != nil {
		return err
	}
	return os.Chtimes(file.Path, file.Modified, file.Modified)
}

// Copy writes an open file of the host's at path, for root, without moving its offset.
func Copy(source *os.File, path string, root rootfs.Owner) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	return Write(File{path, info.Mode(), root, info.ModTime(), io.NewSectionReader(source, 0, math.MaxInt64)}, root)
}
