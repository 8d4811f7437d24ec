package task

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

func keepImages(call ipc.Call, dir string) (none ipc.None, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return none, err
	}
	for _, images := range call.Files {
		if err := copyImages(dir, images); err != nil {
			return none, err
		}
	}
	return none, nil
}

func copyImages(dir string, images *os.File) error {
	info, err := images.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return os.CopyFS(dir, os.DirFS(linux.PathOf(images)))
	}
	difference, err := os.ReadFile(linux.PathOf(images))
	if err != nil {
		return err
	}
	path := filepath.Join(dir, calls.DifferenceName)
	// Each later connection of a lease has a difference too.
	if _, err := os.Stat(path); err == nil {
		path = filepath.Join(dir, fmt.Sprintf("pages-difference-%d.img", time.Now().UnixNano()))
	}
	return os.WriteFile(path, difference, 0o644)
}
