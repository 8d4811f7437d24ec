package task

import (
	"os"
	"path/filepath"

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
	return os.WriteFile(filepath.Join(dir, calls.DifferenceName), difference, 0o644)
}
