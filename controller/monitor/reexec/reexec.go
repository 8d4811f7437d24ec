// Package reexec has production run its program again after a hand-off, because a decoy shows
// production's address layout and only a new process image has another.
package reexec

import (
	"context"
	"log/slog"
	"os/exec"
	"time"

	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
)

const commandTimeout = 2 * time.Minute

// Scheduler runs one server's reexec_command, at most once in each reexec_interval.
type Scheduler struct {
	server  plan.Server
	pending chan struct{}
}

// New makes a Scheduler. It does nothing for a server without a command.
func New(server plan.Server) *Scheduler { return &Scheduler{server, make(chan struct{}, 1)} }

// Request asks for a re-exec, now or as soon as the interval allows.
func (s *Scheduler) Request() {
	select {
	case s.pending <- struct{}{}:
	default:
	}
}

// Run serves requests until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	for s.server.ReexecCommand != "" {
		select {
		case <-s.pending:
			s.execute()
		case <-ctx.Done():
			return
		}
		if !linux.Sleep(ctx, s.server.ReexecInterval) {
			return
		}
	}
}

// execute is not cut short when the controller stops, which could leave the server half restarted.
func (s *Scheduler) execute() {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	if err := exec.CommandContext(ctx, "/bin/sh", "-c", s.server.ReexecCommand).Run(); err != nil {
		slog.Error("reexec_command failed", "server", s.server.Name, "error", err)
		return
	}
	slog.Info("ran reexec_command", "server", s.server.Name)
}
