package claim

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

// The kernel takes a while to close a killed controller's packet sockets, and its lock and its
// listeners stay until then.
const predecessorWait = 3 * time.Second

// State makes sure that one controller alone uses the folder, for as long as the result is open.
func State(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if info, _ := lock.Stat(); info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0 {
		err = fmt.Errorf("state_dir, %s, must be a folder that only root can write", dir)
	} else if staysTrue(predecessorWait, func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil }) {
		err = fmt.Errorf("another controller is using %s", dir)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// staysTrue reports whether busy holds for the whole wait. It is for what the kernel lets go of
// only some time after a process has died, and without a signal.
func staysTrue(wait time.Duration, busy func() bool) bool {
	for deadline := time.Now().Add(wait); busy(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return true
		}
	}
	return false
}
