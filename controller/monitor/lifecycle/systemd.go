package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Systemd reports to the service manager. Without one, it does nothing.
type Systemd struct {
	// healthy is nil during a start, when there is nothing to ask.
	healthy atomic.Pointer[func() error]
}

// Ready says that the controller serves, and how to ask whether it still does.
func (s *Systemd) Ready(status string, healthy func() error) {
	s.healthy.Store(&healthy)
	notify(daemon.SdNotifyReady + "\nSTATUS=" + status)
}

// Starting says that the controller is about to start, which may take long.
func (s *Systemd) Starting() { s.healthy.Store(nil) }

// Pause says that the controller is stopping, perhaps to start again. The watchdog goes hungry
// until then, so that a stop which hangs ends in a restart.
func (s *Systemd) Pause() {
	s.healthy.Store(new(func() error { return errors.New("it is stopping") }))
	notify("STATUS=not serving")
}

// FeedWatchdog runs until ctx ends. It leaves the watchdog hungry while the controller does not answer.
func (s *Systemd) FeedWatchdog(ctx context.Context) {
	limit, _ := daemon.SdWatchdogEnabled(true)
	for limit > 0 {
		if healthy := s.healthy.Load(); healthy == nil {
			notify(daemon.SdNotifyWatchdog)
		} else if err := (*healthy)(); err == nil {
			notify(daemon.SdNotifyWatchdog)
		} else {
			slog.Warn("the controller does not answer itself", "error", err)
		}
		select {
		case <-time.After(limit / 6):
		case <-ctx.Done():
			return
		}
	}
}

func notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		slog.Warn("cannot reach systemd", "error", err)
	}
}
