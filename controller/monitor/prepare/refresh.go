package prepare

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/stamp"
	"kipper/controller/monitor/child"
)

const (
	checkInterval = time.Second
	retryInterval = 15 * time.Minute
)

// Refresh has a snapshot taken and then calls rebuild, whenever the server's is missing, is older
// than interval or was taken with other settings, until ctx ends.
func (s *Server) Refresh(ctx context.Context, interval time.Duration, rebuild func(context.Context) error, alert func(string)) {
	var index stamp.Stamp
	var due time.Time
	for wasFailing := false; linux.Sleep(ctx, checkInterval); {
		now := stamp.Of(s.running.SnapshotIndex)
		if (now == index && time.Now().Before(due)) || len(s.running.Processes()) == 0 {
			continue
		}
		refreshed, err := child.RunTask(ctx, calls.RefreshSnapshot, s.task)
		index, due = now, refreshed.Due
		if refreshed.Taken {
			slog.Info("refreshed a snapshot", "server", s.running.Name)
			err = rebuild(ctx)
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot refresh a snapshot", "server", s.running.Name, "error", err)
			if !wasFailing {
				alert(strings.ReplaceAll(err.Error(), "\n", "; "))
			}
			due = time.Now().Add(min(retryInterval, interval))
		}
		wasFailing = err != nil
	}
}
