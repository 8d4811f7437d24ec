package linux

import "time"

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
