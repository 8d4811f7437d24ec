package worker

import (
	"context"
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/linux"
	"kipper/controller/common/serverhost"
)

const stockCheckInterval = 5 * time.Second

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

// WatchForStock raises an alert each time that the server's program becomes an ordinary one, as
// after an update from Debian, until ctx ends.
func (s *Server) WatchForStock(ctx context.Context, alert func(string)) {
	for wasPatched := true; ctx.Err() == nil; linux.Sleep(ctx, stockCheckInterval) {
		// A program that cannot be read is being replaced, or is not installed and so serves nobody.
		_ = serverhost.Host(s.Container).Within(func() error {
			patched, err := HoneyPatched(s.Executable)
			if err != nil {
				return err
			}
			if wasPatched && !patched {
				alert(fmt.Sprintf("the honey-patches are gone from %s: %s is a stock build; run `kipper-servers rebuild`", s.Name, s.Executable))
			}
			wasPatched = patched
			return nil
		})
	}
}
