package linux

import (
	"context"
	"time"
)

// StaysTrue reports whether busy holds for the whole wait. It is for what the kernel lets go of
// only some time after a process has died, and without a signal.
func StaysTrue(wait time.Duration, busy func() bool) bool {
	for deadline := time.Now().Add(wait); busy(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return true
		}
	}
	return false
}

// Sleep reports whether the time has passed before ctx ended.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
