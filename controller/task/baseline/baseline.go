// Package baseline reads a baseline out of a worker, without stopping it. The task's end closes what is opened here.
package baseline

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/images"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/worker"
)

// libhp's own limits.
const (
	maxPagesBytes    = 256 << 20
	maxManifestBytes = 32 << 20
)

const windowBytes = 256 << 10

// Read answers calls.ReadBaseline.
func Read(call ipc.Call, reading calls.Reading) (calls.Baseline, error) {
	of := &worker.Worker{Process: &linux.Process{PID: reading.PID, File: call.Files[0]}, Server: &worker.Server{Server: reading.Server}}
	described, files, err := read(of, reading.Hello)
	// All was read by the worker's number, which is another's only once it has ended.
	if !of.Alive() {
		err = errors.New("the worker has ended")
	}
	if err != nil {
		return calls.Baseline{}, err
	}
	return described, call.Give(files...)
}

func read(of *worker.Worker, hello *wire.Hello) (described calls.Baseline, files []*os.File, err error) {
	if size := hello.GetPagesSize(); hello.GetAddress() >= 1<<47 || size == 0 || size > maxPagesBytes || hello.ManifestSize > maxManifestBytes {
		return described, nil, errors.New("the worker's baseline is empty or over the size limit")
	}
	packed, err := copyOut(of.PID, "manifest", hello.Address+hello.PagesSize, hello.ManifestSize)
	if err != nil {
		return described, nil, err
	}
	manifest, err := images.Manifest(packed)
	if err != nil {
		return described, nil, err
	}
	images.Wipe(manifest)
	digest := sha256.Sum256(bytes.Join(manifest.Environment, []byte{0}))
	described.Environment = hex.EncodeToString(digest[:])
	if described.Files, err = mappedFiles(of.Process, manifest.FileStarts); err != nil {
		return described, nil, err
	}
	pages, err := copyOut(of.PID, "baseline", hello.Address, hello.PagesSize)
	if err != nil {
		return described, nil, err
	}

	files = []*os.File{packed, pages}
	for _, each := range described.Files {
		files = append(files, each.Content)
	}
	if template := findTemplate(of.Server, manifest.TemplateSocket); template != nil {
		described.TemplatePID, described.Template, files = template.PID, manifest.TemplateParked, append(files, template.File)
	}
	return described, files, nil
}

func copyOut(pid int, name string, address, size uint64) (*os.File, error) {
	copied, err := linux.Memfd(name)
	window := make([]byte, windowBytes)
	defer clear(window)
	for end := address + size; err == nil && address < end; {
		length, read := min(windowBytes, end-address), 0
		local, remote := unix.Iovec{Base: &window[0], Len: length}, unix.RemoteIovec{Base: uintptr(address), Len: int(length)}
		if read, err = unix.ProcessVMReadv(pid, []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0); err == nil {
			_, err = copied.Write(window[:read])
			address += uint64(read)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the worker's baseline: %w", err)
	}
	return copied, nil
}
