package task

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/ipc"
	"kipper/controller/common/problem"
	"kipper/controller/common/serverhost"
	"kipper/controller/common/stamp"
	"kipper/controller/task/production"
	"kipper/controller/task/seed"
)

// admitsLink tells workers whose connections can be moved, so that they wait for no verdict that
// must be no. hp-lib/wire.proto describes it.
func admitsLink(all *config.Config) (path, target string) {
	path, target = all.Socket+".admits", "tools"
	if all.Mode != config.Decoy {
		return path, "nobody"
	}
	if all.Admission.Browsers == config.Decoy {
		target = "browsers"
	}
	if all.Admission.Lend {
		target += ",lending"
	}
	return path, target
}

// keepFiles stamps each file before it looks at it, so that no later change goes unseen.
func keepFiles(_ ipc.Call, keeping calls.Keeping) (kept calls.Kept, err error) {
	all, err := config.Parse(keeping.Settings)
	if err != nil {
		return kept, err
	}
	kept.Files, kept.Programs = stamp.Set{}, map[string]stamp.Set{}
	keep := func(path string, isRight func() bool, put func() error) {
		kept.Files[path] = stamp.Of(path)
		if isRight() {
			return
		}
		if err := put(); err != nil {
			kept.Problems = append(kept.Problems, problem.OfLostFile(path, err))
			return
		}
		kept.Mended = append(kept.Mended, path)
		if kept.Files[path] = stamp.Of(path); !isRight() {
			kept.Problems = append(kept.Problems, problem.OfLostFile(path, errors.New("it was deleted again")))
		}
	}
	link, target := admitsLink(all)
	keep(link, func() bool {
		found, _ := os.Readlink(link)
		return found == target
	}, func() error { return renameio.Symlink(target, link) })
	if keeping.IsFirst {
		// No link outlasts its controller, so this one was not lost.
		kept.Mended = nil
	}
	for _, path := range seed.Paths(all.StateDir) {
		// A file with another seed stays, as an admin may have put it there for the next start.
		keep(path, func() bool { return seed.Exists(path) }, func() error { return renameio.WriteFile(path, keeping.Seed, 0o600) })
	}
	for _, server := range all.Servers {
		// One that no controller has seen honey-patched has lost nothing: it has the module for stock servers.
		mark := filepath.Join(all.StateDir, "honey-patched-"+server.Name)
		lookForStock(server, slices.Contains(keeping.Stock, server.Name) || (keeping.IsFirst && !seed.Exists(mark)), &kept)
		if slices.Contains(kept.Stock, server.Name) {
			os.Remove(mark)
		} else {
			_ = os.WriteFile(mark, nil, 0o600)
		}
	}
	return kept, nil
}

// lookForStock raises an alert each time that a server's program becomes an ordinary one, as after an update from Debian.
func lookForStock(server config.Server, wasStock bool, kept *calls.Kept) {
	home, isStock := serverhost.Host(server.Container), wasStock
	// A program that cannot be read is being replaced, or is not installed and so serves nobody.
	_ = home.Within(func() error {
		kept.Programs[server.Name] = stamp.Set{server.Executable: stamp.Of(server.Executable)}
		patched, err := production.HoneyPatched(server.Executable)
		if err == nil {
			isStock = !patched
		}
		return err
	})
	if isStock {
		kept.Stock = append(kept.Stock, server.Name)
	}
	if isStock && !wasStock {
		const gone = "the honey-patches are gone from %s: %s is a stock build; run `kipper-servers rebuild`"
		kept.Alerts = append(kept.Alerts, fmt.Sprintf(gone, server.Name, server.Executable))
	}
}
