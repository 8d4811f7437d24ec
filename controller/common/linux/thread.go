// Package linux wraps the kernel interfaces that several stages need.
package linux

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Go cannot end its first thread, so OnThread must never be given it.
func init() { runtime.LockOSThread() }

// OnThread runs work on a thread that ends with it. Work may therefore change the thread's
// namespaces, root, working directory and credentials. Goroutines that it starts do not share them.
func OnThread(work func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			result <- fmt.Errorf("giving a thread its own root: %w", err)
			return
		}
		result <- work()
	}()
	return <-result
}

// InRoot runs work with root as its root directory, so that no link leads out of it.
func InRoot(root *os.File, work func() error) error {
	return OnThread(func() error {
		unix.Umask(0)
		if err := unix.Fchdir(int(root.Fd())); err != nil {
			return fmt.Errorf("entering %s: %w", root.Name(), err)
		}
		if err := unix.Chroot("."); err != nil {
			return fmt.Errorf("entering %s: %w", root.Name(), err)
		}
		return work()
	})
}

// Enter moves the calling thread, which must come from OnThread, into each namespace.
func Enter(namespaces ...*os.File) error {
	for _, namespace := range namespaces {
		if err := unix.Setns(int(namespace.Fd()), 0); err != nil {
			return fmt.Errorf("joining %s: %w", namespace.Name(), err)
		}
	}
	return nil
}
