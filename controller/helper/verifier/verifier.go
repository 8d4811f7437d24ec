// Package verifier searches finished images for a worker's keys.
package verifier

import (
	"golang.org/x/sys/unix"

	"os"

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

func search(call ipc.Call, _ ipc.None) (calls.Verification, error) {
	found := calls.Verification{Scanned: map[string]int64{}}
	var mapped images.Mapped
	defer func() { go mapped.Close() }()
	built, err := mapped.Add(call.Files[0], unix.PROT_READ)
	if err != nil {
		return found, err
	}
	index, err := verify.OpenIndex(built)
	if err != nil {
		return found, err
	}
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
