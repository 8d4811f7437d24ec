package traps

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/listing"
	"kipper/controller/common/problem"
	"kipper/controller/common/stamp"
	"kipper/controller/common/trap"
	"kipper/controller/common/trap/bait"
	"kipper/controller/task/snapshot"
	"kipper/decoy-images/honey"
)

// Publish answers calls.SetTraps. What it opens is closed when the task ends.
func Publish(call ipc.Call, asked calls.Server) (published calls.Traps, err error) {
	settings, err := config.Parse(asked.Settings)
	if err != nil {
		return published, err
	}
	seed := honey.Seed(asked.Seed)
	set, failures := trap.Compile(settings, seed)
	for _, failure := range failures {
		published.Problems = append(published.Problems, problem.Of("traps", failure, "mend that, then run `kipper decoy build`"))
	}
	book := bait.Book{Key: seed.TokenKey(), Facts: seed.Facts(), Answers: map[string][]bait.Answer{}, Roots: map[bait.Site]string{}}
	published.IDs, published.Files = map[string]bool{}, stamp.Set{}
	for _, each := range set.Traps {
		published.IDs[each.ID] = true
		for _, match := range each.Matches {
			book.Answers[each.ID] = append(book.Answers[each.ID], match.Answer)
		}
	}
	bookFile, err := linux.Memfd("bait")
	if err != nil {
		return published, err
	}
	files := []*os.File{bookFile}
	for _, server := range settings.Servers {
		index, table := snapshot.Index(settings, server.Name), settings.TrapTable(server.Name)
		published.Files[index] = stamp.Of(index)
		sites, exposed := Sites(settings, server.Name, set.Traps)
		for _, address := range exposed {
			published.Problems = append(published.Problems, problem.Problem{
				Subject: server.Name, Cause: "anyone can fetch " + address + ", and it is a real one",
				Cure: "remove or deny it, change the credentials that it held, then run `kipper decoy build`",
			})
		}
		for _, site := range sites {
			book.Roots[bait.Site{Server: server.Name, Name: site.Name}] = site.Root
		}
		locked, err := writeLocked(table, set.Table(sites, book.Key.Salt()))
		if err != nil {
			return published, fmt.Errorf("writing %s: %w", table, err)
		}
		files, published.Files[table] = append(files, locked), stamp.Of(table)
		published.Tables = append(published.Tables, table)
	}
	if err := listing.Write(bookFile, book); err != nil {
		return published, err
	}
	return published, errors.Join(linux.Seal(bookFile), call.Give(files...))
}

// writeLocked returns the lock, by which workers know that a controller stands behind the file.
func writeLocked(path string, content []byte) (*os.File, error) {
	pending, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return nil, err
	}
	defer pending.Cleanup()
	if _, err := pending.Write(content); err != nil {
		return nil, err
	}
	lock, err := os.Open(pending.Name())
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return nil, err
	}
	// Until now, nobody else could open it to take the lock first.
	if err := pending.Chmod(0o644); err != nil {
		return nil, err
	}
	return lock, pending.CloseAtomicallyReplace()
}
