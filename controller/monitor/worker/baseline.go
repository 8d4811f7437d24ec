package worker

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
)

// libhp's own limits.
const (
	maxPagesBytes    = 256 << 20
	maxManifestBytes = 32 << 20
)

const windowBytes = 256 << 10

// CopyManifest copies what the worker says of its baseline, its keys among that. Close the copy soon.
func (w *Worker) CopyManifest(hello *wire.Hello) (*os.File, error) {
	copied, err := linux.Memfd("manifest")
	if err != nil {
		return nil, err
	}
	if err := w.copyOut(copied, hello, hello.GetPagesSize(), hello.GetManifestSize()); err != nil {
		copied.Close()
		return nil, err
	}
	return copied, nil
}

// CopyBaseline writes the pages that the worker sealed, without stopping the worker.
func (w *Worker) CopyBaseline(to *os.File, hello *wire.Hello) error {
	return w.copyOut(to, hello, 0, hello.GetPagesSize())
}

// copyOut goes through a mapping of its own, so that no key is left in this process's heap.
func (w *Worker) copyOut(to *os.File, hello *wire.Hello, offset, size uint64) error {
	if pages := hello.GetPagesSize(); hello.GetAddress() >= 1<<47 || pages == 0 || pages > maxPagesBytes || hello.ManifestSize > maxManifestBytes {
		return errors.New("the worker's baseline is empty or over the size limit")
	}
	window, err := unix.Mmap(-1, 0, windowBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer unix.Munmap(window)
	for address, end := hello.Address+offset, hello.Address+offset+size; err == nil && address < end; {
		length, read := min(windowBytes, end-address), 0
		local, remote := unix.Iovec{Base: &window[0], Len: length}, unix.RemoteIovec{Base: uintptr(address), Len: int(length)}
		if read, err = unix.ProcessVMReadv(w.PID, []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0); err == nil {
			_, err = to.Write(window[:read])
			address += uint64(read)
		}
	}
	// The bytes were read by the worker's number, which is another's only once it has ended.
	if !w.Alive() {
		return errors.New("the worker has ended")
	}
	if err != nil {
		return fmt.Errorf("reading the worker's baseline: %w", err)
	}
	return nil
}
