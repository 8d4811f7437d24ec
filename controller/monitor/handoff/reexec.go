package handoff

import (
	"context"
	"log/slog"
	"os/exec"
	"time"

	"kipper/controller/common/linux"
)

const reexecTimeout = 2 * time.Minute

// Reexec runs the server's reexec_command after a hand-off, at most once in each reexec_interval, until
// ctx ends. A decoy shows production's address layout, and only a new process image has another.
func (t *Target) Reexec(ctx context.Context) {
	for t.Server.ReexecCommand != "" && ctx.Err() == nil {
		select {
		case <-t.Shown:
		case <-ctx.Done():
			return
		}
		// It is not cut short when the controller stops, which could leave the server half restarted.
		running, cancel := context.WithTimeout(context.Background(), reexecTimeout)
		if err := exec.CommandContext(running, "/bin/sh", "-c", t.Server.ReexecCommand).Run(); err != nil {
			slog.Error("reexec_command failed", "server", t.Server.Name, "error", err)
		} else {
			slog.Info("ran reexec_command", "server", t.Server.Name)
		}
		cancel()
		linux.Sleep(ctx, t.Server.ReexecInterval)
	}
}
