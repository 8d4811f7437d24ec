// Package verifier searches finished images for a worker's keys.
package verifier

import (
	"os"

	"kipper/controller/common/calls"
	"kipper/controller/common/images"
	"kipper/controller/common/ipc"
	"kipper/redaction/verify"
)

// Methods are its role's.
var Methods = []ipc.Handler{calls.Verify.Handle(search)}

func search(call ipc.Call, _ ipc.None) (calls.Verification, error) {
	found := calls.Verification{Scanned: map[string]int64{}}
	manifest, err := images.Manifest(call.Files[1])
	if err != nil {
		return found, err
	}
	defer images.Wipe(manifest)
	scanner := verify.NewScanner(manifest.Keys)
	err = images.OnCue(call.Files[0], func(file *os.File) error {
		size, hit, err := scanner.ScanFile(file)
		found.Scanned[file.Name()] = size
		if hit != nil {
			found.File, found.Key, found.Offset = file.Name(), hit.Secret, hit.Offset
		}
		return err
	})
	return found, err
}
