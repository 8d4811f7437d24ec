// Package lifecycle keeps a controller running across reloads, and tells systemd how it is.
package lifecycle

import (
	"bytes"
	"context"
	"log/slog"
	"os"
)

// Controller is what to run, and where its settings come from.
type Controller struct {
	Load func() ([]byte, error)
	// Serve runs until its context ends. It calls ready once it serves, or returns why it cannot.
	Serve func(ctx context.Context, settings []byte, ready func()) error
}

// Run serves until ctx ends. At each signal it loads the settings again, and starts anew if they
// are valid and have changed. If they then fail to start, it goes back to those before.
func (c Controller) Run(ctx context.Context, reload <-chan os.Signal) error {
	current, err := c.Load()
	if err != nil {
		return err
	}
	var previous []byte
	for {
		next, err := c.serveUntilChange(ctx, current, reload)
		switch {
		case ctx.Err() != nil || (next == nil && previous == nil):
			return err
		case next == nil:
			slog.Error("the new settings do not start; going back to the old ones", "error", err)
			current, previous = previous, nil
		default:
			current, previous = next, current
		}
	}
}

// serveUntilChange returns the new settings, or none if serving ended for another reason.
func (c Controller) serveUntilChange(ctx context.Context, current []byte, reload <-chan os.Signal) ([]byte, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended, ready := make(chan error, 1), make(chan struct{})
	go func() { ended <- c.Serve(ctx, current, func() { close(ready) }) }()
	// A signal waits for the start, so that the settings to go back to are always proven ones.
	select {
	case err := <-ended:
		return nil, err
	case <-ready:
	}
	for {
		select {
		case err := <-ended:
			return nil, err
		case <-reload:
		}
		switch next, err := c.Load(); {
		case err != nil:
			slog.Error("keeping the old settings", "error", err)
		case bytes.Equal(next, current):
			slog.Info("the settings are unchanged")
		default:
			slog.Info("starting again with new settings")
			stop()
			return next, <-ended
		}
	}
}
