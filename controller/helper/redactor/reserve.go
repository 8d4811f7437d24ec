package redactor

import (
	"errors"
	"io"
	"os"

	"kipper/controller/common/images"
)

// reserved is a file that is filled with zeros before it is written: getting the memory costs
// several times more than copying into it.
type reserved struct{ *os.File }

func reserve(dir *os.File, name string, size int) (reserved, error) {
	file, err := images.OpenIn(dir, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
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
