package rootfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Owner is a user and a group, as the host numbers them.
type Owner struct{ UID, GID int }

// MkdirAll makes the folders of path that are missing, and gives those to owner.
// It is for a thread that is rooted in a decoy's files.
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
