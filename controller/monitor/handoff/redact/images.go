package redact

// This file runs in the helpers. A raw dump is mapped, not read, so no copy outlives the call.

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const maxImageFiles = 64

// mappings are files in memory.
type mappings map[string][]byte

func (m mappings) add(name string, file *os.File, protection int) error {
	info, err := file.Stat()
	if m[name] = nil; err != nil || info.Size() == 0 {
		return err
	}
	// Older kernels refuse any shared mapping of a sealed file.
	sharing := unix.MAP_PRIVATE
	if protection&unix.PROT_WRITE != 0 {
		sharing = unix.MAP_SHARED
	}
	m[name], err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), protection, sharing|unix.MAP_POPULATE)
	return err
}

func (m mappings) close() {
	for _, data := range m {
		_ = unix.Munmap(data)
	}
}

// eachImage opens every file of the directory in turn.
func eachImage(dir *os.File, visit func(*os.File) error) error {
	listing, err := openIn(dir, ".", os.O_RDONLY)
	if err != nil {
		return err
	}
	defer listing.Close()
	names, err := listing.Readdirnames(maxImageFiles + 1)
	if len(names) > maxImageFiles {
		return errors.New("there are over 64 image files")
	}
	for _, name := range names {
		file, err := openIn(dir, name, os.O_RDONLY)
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

func openIn(dir *os.File, name string, flags int) (*os.File, error) {
	descriptor, err := unix.Openat(int(dir.Fd()), name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o644)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(descriptor), name), nil
}

// reserved is a file that is filled with zeros before it is written: getting the memory costs
// several times more than copying into it.
type reserved struct{ *os.File }

func reserve(dir *os.File, name string, size int) (reserved, error) {
	file, err := openIn(dir, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	for at := 0; err == nil && at < size; at += len(zeros) {
		_, err = file.WriteAt(zeros[:min(len(zeros), size-at)], int64(at))
	}
	if err != nil {
		file.Close()
	}
	return reserved{file}, err
}

var zeros [256 << 10]byte

// Close cuts off what was not written.
func (r reserved) Close() error {
	end, err := r.Seek(0, io.SeekCurrent)
	return errors.Join(err, r.Truncate(end), r.File.Close())
}
