package production

import (
	"debug/elf"
	"slices"
	"strings"
)

// HoneyPatched reports whether a program links to libhp.
func HoneyPatched(program string) (bool, error) {
	file, err := elf.Open(program)
	if err != nil {
		return false, err
	}
	defer file.Close()
	libraries, err := file.ImportedLibraries()
	return slices.ContainsFunc(libraries, func(name string) bool { return strings.HasPrefix(name, "libhp.so") }), err
}
