package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/sys/unix"

	"kipper/controller/common/config"
	"kipper/controller/task/production"
)

const (
	checkInterval = time.Second
	retryInterval = 15 * time.Minute
	stopTimeout   = 5 * time.Second
)

// timer watches one server's snapshot.
type timer struct {
	settings *config.Config
	server   *production.Server
	// written is when the index was, at the last look, and due when that snapshot should be replaced.
	written, due time.Time
}

// Refresh runs `kipper decoy build` whenever the server's snapshot is missing, is older than
// snapshot.refresh or was taken with other settings, until ctx ends. The crawl is thus no part of the controller.
func Refresh(ctx context.Context, settings *config.Config, configured config.Server, alert func(text string) error) {
	server, err := production.Resolve(configured)
	if err != nil || settings.Mode != config.Decoy || settings.Snapshot.Refresh.Duration == 0 {
		return
	}
	watch, wasFailing := &timer{settings: settings, server: server}, false
	for wait := checkInterval; ; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		if wait = checkInterval; !watch.isDue() {
			continue
		}
		err := watch.build(ctx)
		if err != nil && ctx.Err() == nil {
			wait = min(retryInterval, settings.Snapshot.Refresh.Duration)
			if slog.Warn("cannot refresh a snapshot", "server", server.Name, "error", err); !wasFailing {
				_ = alert(err.Error())
			}
		}
		wasFailing = err != nil
	}
}

func (t *timer) isDue() bool {
	dir := t.settings.SnapshotDir(t.server.Name)
	if info, err := os.Stat(filepath.Join(dir, indexName)); err != nil {
		t.written, t.due = time.Time{}, time.Time{}
	} else if !info.ModTime().Equal(t.written) {
		t.written, t.due = info.ModTime(), time.Time{}
		if last, err := Open(dir); err == nil {
			if last.Close(); last.Settings == settingsOf(t.server.Server) {
				t.due = t.written.Add(t.settings.Snapshot.Refresh.Duration)
			}
		}
	}
	if time.Now().Before(t.due) {
		return false
	}
	master, err := t.server.Master()
	if err != nil {
		return false
	}
	master.Close()
	building, err := lock(dir+".build", unix.LOCK_SH|unix.LOCK_NB)
	building.Close()
	return err != unix.EWOULDBLOCK
}

// build hands the command the settings in effect, which the file may no longer have.
func (t *timer) build(ctx context.Context) error {
	settings, err := toml.Marshal(t.settings)
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "/proc/self/exe", "--config", "/dev/stdin", "decoy", "build", "--server", t.server.Name)
	command.Args[0], command.Stdin, command.WaitDelay = "kipper", bytes.NewReader(settings), stopTimeout
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	output, err := command.CombinedOutput()
	if _, cause, isTold := strings.Cut(string(output), "kipper: error: "); err != nil && isTold {
		return fmt.Errorf("%s", strings.ReplaceAll(strings.TrimSpace(cause), "\n", "; "))
	} else if err != nil {
		return fmt.Errorf("no new snapshot of %s: %w", t.server.Name, err)
	}
	slog.Info("refreshed a snapshot", "server", t.server.Name)
	return nil
}
