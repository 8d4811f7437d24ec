package monitor

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"kipper/controller/common/linux"
)

// The kernel takes a while to close a killed controller's packet sockets, and its lock and its
// listeners stay until then.
const predecessorWait = 3 * time.Second

// lockState makes sure that one controller alone uses the folder.
func lockState(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if info, _ := lock.Stat(); info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0 {
		err = fmt.Errorf("state_dir, %s, must be a folder that only root can write", dir)
	} else if linux.StaysTrue(predecessorWait, func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil }) {
		err = fmt.Errorf("another controller is using %s", dir)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}
