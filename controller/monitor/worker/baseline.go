package worker

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"kipper/controller/common/wire"
)

// libhp's own limits.
const (
	maxPagesBytes    = 256 << 20
	maxManifestBytes = 32 << 20
)

// read gives work a part of the worker's memory, if the Hello's sizes are within bounds.
func (w *Worker) read(hello *wire.Hello, offset, size uint64, work func(*io.SectionReader) error) error {
	if pages := hello.GetPagesSize(); hello.GetAddress() >= 1<<47 || pages == 0 || pages > maxPagesBytes || hello.ManifestSize > maxManifestBytes {
		return errors.New("the worker's baseline is empty or over the size limit")
	}
	err := work(io.NewSectionReader(directMemory(w.PID), int64(hello.Address+offset), int64(size)))
	// The bytes were read by the worker's number, which is another's only once it has ended.
	if !w.Alive() {
		return errors.New("the worker has ended")
	}
	if err != nil {
		return fmt.Errorf("reading the worker's baseline: %w", err)
	}
	return nil
}

// ReadManifest reads what the worker says of its baseline.
func (w *Worker) ReadManifest(hello *wire.Hello) (*wire.Manifest, error) {
	var packed []byte
	if err := w.read(hello, hello.GetPagesSize(), hello.GetManifestSize(), func(memory *io.SectionReader) (err error) {
		packed, err = io.ReadAll(memory)
		return err
	}); err != nil {
		return nil, err
	}
	manifest := &wire.Manifest{}
	if err := proto.Unmarshal(packed, manifest); err != nil {
		return nil, fmt.Errorf("the worker's baseline is malformed: %w", err)
	}
	return manifest, nil
}

// ReadBaseline gives read the pages that the worker sealed, without stopping the worker.
func (w *Worker) ReadBaseline(hello *wire.Hello, read func(pages *io.SectionReader) error) error {
	return w.read(hello, 0, hello.GetPagesSize(), read)
}

// directMemory reads a process's memory several times faster than its file in /proc does.
type directMemory int

func (pid directMemory) ReadAt(buffer []byte, address int64) (int, error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	local, remote := unix.Iovec{Base: &buffer[0], Len: uint64(len(buffer))}, unix.RemoteIovec{Base: uintptr(address), Len: len(buffer)}
	size, err := unix.ProcessVMReadv(int(pid), []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0)
	if err == nil && size < len(buffer) {
		err = io.ErrUnexpectedEOF
	}
	return max(size, 0), err
}
