// Package verifier searches finished images for a worker's keys.
package verifier

import (
	"os"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/images"
	"kipper/controller/common/ipc"
	"kipper/redaction/verify"
)

// Methods are its role's.
var Methods = []ipc.Handler{calls.IndexKeys.Handle(indexKeys), calls.Verify.Handle(search)}

func indexKeys(call ipc.Call, none ipc.None) (ipc.None, error) {
	manifest, err := images.Manifest(call.Files[0])
	if err != nil {
		return none, err
	}
	defer images.Wipe(manifest)
	if err := call.Files[1].Truncate(int64(verify.IndexSize(manifest.Keys))); err != nil {
		return none, err
	}
	var mapped images.Mapped
	defer mapped.Close()
	room, err := mapped.Add(call.Files[1], unix.PROT_READ|unix.PROT_WRITE)
	if err == nil {
		_, err = verify.BuildIndex(room, manifest.Keys)
	}
	return none, err
}

// latest stays mapped between calls, as mapping an index of thousands of keys takes longer than a hand-off.
var latest atomic.Pointer[verify.Index]

// openIndex returns one that is unmapped once nothing refers to it.
func openIndex(file *os.File) (*verify.Index, error) {
	if index := latest.Load(); index != nil && index.IsThatIn(file) {
		return index, nil
	}
	var mapped images.Mapped
	built, err := mapped.Add(file, unix.PROT_READ)
	if err != nil {
		return nil, err
	}
	index, err := verify.OpenIndex(built)
	if err != nil {
		mapped.Close()
		return nil, err
	}
	runtime.AddCleanup(index, (*images.Mapped).Close, &mapped)
	latest.Store(index)
	return index, nil
}

func search(call ipc.Call, _ ipc.None) (calls.Verification, error) {
	found := calls.Verification{Scanned: map[string]int64{}}
	index, err := openIndex(call.Files[0])
	if err != nil {
		return found, err
	}
	defer runtime.KeepAlive(index)
	scan := func(name string, file *os.File) error {
		size, hit, err := index.ScanFile(file)
		found.Scanned[name] = size
		if hit != nil {
			found.File, found.Key, found.Offset = name, hit.Secret, hit.Offset
		}
		return err
	}
	info, err := call.Files[1].Stat()
	if err == nil && info.IsDir() {
		err = images.Each(call.Files[1], func(file *os.File) error { return scan(file.Name(), file) })
	} else if err == nil {
		err = scan(calls.DifferenceName, call.Files[1])
	}
	return found, err
}
