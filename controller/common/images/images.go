// Package images is how helpers read memory images. A file is mapped, not read, so no copy outlives the call.
package images

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"kipper/controller/common/wire"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
)

const maxImageFiles = 64

// Mapped are files in memory.
type Mapped [][]byte

// Add maps one more, with all its pages. An empty file gives nil.
func (m *Mapped) Add(file *os.File, protection int) ([]byte, error) {
	return m.add(file, protection, unix.MAP_POPULATE)
}

func (m *Mapped) add(file *os.File, protection, flags int) ([]byte, error) {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	// Older kernels refuse any shared mapping of a sealed file.
	sharing := unix.MAP_PRIVATE
	if protection&unix.PROT_WRITE != 0 {
		sharing = unix.MAP_SHARED
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), protection, sharing|flags)
	if err == nil {
		*m = append(*m, data)
	}
	return data, err
}

// Read maps each of the files for looking things up, so that only the pages which are used cost time.
func (m *Mapped) Read(files ...*os.File) (contents [][]byte, err error) {
	for _, file := range files {
		content, err := m.add(file, unix.PROT_READ, 0)
		if err != nil {
			return nil, err
		}
		contents = append(contents, content)
	}
	return contents, nil
}

// Close unmaps them all.
func (m *Mapped) Close() {
	for _, data := range *m {
		_ = unix.Munmap(data)
	}
}

// Manifest reads a copy of a worker's.
func Manifest(file *os.File) (*wire.Manifest, error) {
	var mapped Mapped
	defer mapped.Close()
	packed, err := mapped.Add(file, unix.PROT_READ)
	if err != nil {
		return nil, err
	}
	manifest := &wire.Manifest{}
	if err := proto.Unmarshal(packed, manifest); err != nil {
		return nil, fmt.Errorf("the worker's baseline is malformed: %w", err)
	}
	return manifest, nil
}

// Wipe erases a manifest's keys, so that they do not lie in freed memory.
func Wipe(manifest *wire.Manifest) {
	for _, key := range slices.Concat(manifest.Keys, manifest.Guessable) {
		clear(key)
	}
}

// Each opens every file of the directory in turn.
func Each(dir *os.File, visit func(*os.File) error) error {
	listing, err := OpenIn(dir, ".", os.O_RDONLY)
	if err != nil {
		return err
	}
	defer listing.Close()
	names, err := listing.Readdirnames(maxImageFiles + 1)
	if len(names) > maxImageFiles {
		return errors.New("there are over 64 image files")
	}
	for _, name := range names {
		file, err := OpenIn(dir, name, os.O_RDONLY)
		if err != nil {
			return err
		}
		err = visit(file)
		if file.Close(); err != nil {
			return err
		}
	}
	return err
}

// OpenIn opens a file of a directory that has no path.
func OpenIn(dir *os.File, name string, flags int) (*os.File, error) {
	descriptor, err := unix.Openat(int(dir.Fd()), name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o644)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(descriptor), name), nil
}
