// Package paths finds the files that are installed with the kipper command.
package paths

import (
	"os"
	"path/filepath"
)

// Lib names a file under lib/, which is the sibling of the folder that holds the command.
// Debian keeps shared libraries one folder further down.
func Lib(name string) string {
	command, err := os.Executable()
	if err != nil {
		command = "/usr/bin/kipper"
	}
	lib := filepath.Join(filepath.Dir(command), "..", "lib")
	packaged := filepath.Join(lib, "x86_64-linux-gnu", name)
	if _, err := os.Stat(packaged); err == nil {
		return packaged
	}
	return filepath.Join(lib, name)
}

// CRIU is Kipper's own build of CRIU.
func CRIU() string { return Lib("kipper/criu") }

// DecoyInit is the program that runs as process 1 of a decoy.
func DecoyInit() string { return Lib("kipper/decoy-init") }

// DecoyRoot is the Debian root that decoys start from.
func DecoyRoot() string { return Lib("kipper/decoy-root") }
