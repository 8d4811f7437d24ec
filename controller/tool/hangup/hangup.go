// Package hangup catches SIGHUP before the program's other packages have started, which takes tens
// of milliseconds. Go starts a package as soon as its imports allow, so this one must import little.
package hangup

import (
	"os"
	"os/signal"
	"syscall"
)

var signals = make(chan os.Signal, 1)

func init() { signal.Notify(signals, syscall.SIGHUP) }

// Release is for a process that has nothing to reload. SIGHUP ends it, even one that has come already.
func Release() {
	signal.Stop(signals)
	if len(signals) > 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
	}
}
