package rootfs

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"
)

// Owner is a user and a group, as the host numbers them.
type Owner struct{ UID, GID int }

// MkdirAll makes the folders of path that are missing, and gives those to owner.
// Like Write, it is for a thread that is rooted in a decoy's files.
func MkdirAll(path string, owner Owner) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MkdirAll(filepath.Dir(path), owner); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	return os.Chown(path, owner.UID, owner.GID)
}

// File is a file to write.
type File struct {
	Path     string
	Mode     fs.FileMode
	Owner    Owner
	Modified time.Time
	Content  io.Reader
}

// Write replaces a file. Folders that it has to make belong to root.
func Write(file File, root Owner) error {
	if err := MkdirAll(filepath.Dir(file.Path), root); err != nil {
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
func Copy(source *os.File, path string, root Owner) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	return Write(File{path, info.Mode(), root, info.ModTime(), io.NewSectionReader(source, 0, math.MaxInt64)}, root)
}
