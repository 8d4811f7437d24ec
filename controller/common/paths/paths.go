// Package paths finds the files that are installed with the kipper command.
package paths

import (
	"os"
	"path/filepath"
	"strings"
)

// build is the folder, with its slash, of the demo's or the tests' programs. The linker sets it.
var build string

// Lib names a file under lib/. The command lies in its sibling bin/, and the other programs below it.
// Debian keeps shared libraries one folder further down.
func Lib(name string) string {
	command, err := os.Executable()
	if err != nil {
		command = "/usr/bin/kipper"
	}
	lib := filepath.Join(filepath.Dir(command), "..", "lib")
	if above, isProgram := strings.CutSuffix(filepath.Dir(command)+"/", "/lib/kipper/"+build); isProgram {
		lib = above + "/lib"
	}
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

// Program is one of the controller's programs, of the same build as the caller.
func Program(name string) string { return Lib("kipper/" + build + name) }
