// Package claim takes what a controller must have to itself: its state folder, its ids and its sockets.
package claim

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/task/container"
)

// With more blocks, the ids would turn negative.
const blockCount = 15

// A killed controller's lock can outlive it, as in a child that has not yet run its program.
const lingeringLockTimeout = 5 * time.Second

// ownerHasEnded reports whether a lock file names a process that no longer exists.
func ownerHasEnded(path string) bool {
	text, _ := os.ReadFile(path)
	pid, err := strconv.Atoi(string(text))
	return err == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH)
}

// takeLock gives up at once if a running controller has the lock.
func takeLock(lock *os.File) (err error) {
	staysTrue(lingeringLockTimeout, func() bool {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		return err != nil && ownerHasEnded(lock.Name())
	})
	return err
}

func lockPath(block int) string { return fmt.Sprintf("/run/kipper-uids-%d.lock", block) }

func lockBlock(block, ownerPID int) *os.File {
	path := lockPath(block)
	lock, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil
	}
	// The last holder removes the file, so make sure that this is still the one with that name.
	err = takeLock(lock)
	held, _ := lock.Stat()
	named, _ := os.Stat(path)
	if err != nil || !os.SameFile(held, named) {
		lock.Close()
		return nil
	}
	// The id only tells others whether to wait, so the lock is good without it.
	_ = os.WriteFile(path, []byte(strconv.Itoa(ownerPID)), 0o600)
	return lock
}

// Block takes a block of ids that no other controller has, for as long as its lock is open. On the
// way it clears up after controllers that were killed.
func Block(ownerPID int) (claimed int, held *os.File, err error) {
	for block := range blockCount {
		switch lock := lockBlock(block, ownerPID); {
		case lock == nil:
		case held == nil:
			claimed, held = block, lock
			container.ClearBlock(block)
		default:
			container.ClearBlock(block)
			os.Remove(lockPath(block))
			lock.Close()
		}
	}
	if held == nil {
		return 0, nil, errors.New("no uid range is free: 15 controllers are running, or /run cannot be written")
	}
	return claimed, held, nil
}

// Release removes all that a block has on the host. Close its lock only afterwards.
func Release(block int) {
	container.ClearBlock(block)
	container.ClearShared()
	os.Remove(lockPath(block))
}
