package production

import (
	"debug/elf"
	"slices"
	"strings"

	"kipper/controller/common/config"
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

// IsStock is false of a program that cannot be read, as that may be honey-patched.
func IsStock(program string) bool {
	isPatched, err := HoneyPatched(program)
	return err == nil && !isPatched
}

// PatchWarnings are those of the settings, less the stock servers', which have no honey-patch to give them away.
func PatchWarnings(settings *config.Config) []string {
	patched := *settings
	patched.Servers = slices.DeleteFunc(slices.Clone(settings.Servers), func(server config.Server) bool {
		return server.Container == "" && IsStock(server.Executable)
	})
	return patched.PatchWarnings()
}
