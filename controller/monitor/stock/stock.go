// Package stock notices when a server's program is an ordinary one, as after an update from Debian.
package stock

import (
	"context"
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/serverhost"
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

// Watch raises an alert for each server whose program is or becomes a stock one, once each time.
// An alert that fails is tried again at the next look.
func Watch(ctx context.Context, servers []config.Server, interval time.Duration, alert func(string) error) {
	reported := map[string]bool{}
	for {
		for _, server := range servers {
			var patched bool
			err := serverhost.Host(server.Container).Within(func() (err error) {
				patched, err = HoneyPatched(server.Executable)
				return err
			})
			switch {
			case err != nil:
				// It is being replaced, or the server is not installed and so serves nobody.
			case patched:
				reported[server.Name] = false
			case !reported[server.Name]:
				reported[server.Name] = alert(fmt.Sprintf(
					"the honey-patches are gone from %s: %s is a stock build; run `kipper-servers rebuild`",
					server.Name, server.Executable)) == nil
			}
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
	}
}
