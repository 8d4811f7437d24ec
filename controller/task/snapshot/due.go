package snapshot

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
)

// Index is the file that each new snapshot of a server replaces.
func Index(settings *config.Config, server string) string {
	return filepath.Join(settings.SnapshotDir(server), indexName)
}

// Refresh takes a snapshot if the server's is missing, is older than snapshot.refresh or was taken
// with other settings or traps. It leaves that to any build that is under way.
func (j Job) Refresh(ctx context.Context) (calls.Refreshed, error) {
	dir := j.Settings.SnapshotDir(j.Server.Name)
	if last, err := Open(dir); err == nil {
		info, err := os.Stat(Index(j.Settings, j.Server.Name))
		last.Close()
		if err == nil && last.Settings == settingsOf(j.Server.Server) && !slices.ContainsFunc(j.traps().Traps, last.Traps.Lacks) {
			if due := info.ModTime().Add(j.Settings.Snapshot.Refresh.Duration); time.Now().Before(due) {
				return calls.Refreshed{Due: due}, nil
			}
		}
	}
	building, err := lock(dir+".build", unix.LOCK_SH|unix.LOCK_NB)
	building.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return calls.Refreshed{}, nil
	}
	err = j.Take(ctx)
	return calls.Refreshed{Taken: err == nil}, err
}
