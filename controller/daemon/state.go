package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"kipper/controller/config"
	"kipper/controller/decoy"
	"kipper/controller/linux"
	"kipper/controller/secrets"
	"kipper/controller/worker"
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

// TryImages builds each server's layer as the controller would, and discards it.
func TryImages(settings *config.Config) error {
	seed, err := Seed(settings.StateDir)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(settings.StateDir, "trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for _, configured := range settings.Servers {
		server, err := worker.Resolve(configured)
		if err != nil {
			return err
		}
		site := decoy.Site{Server: server, Seed: seed, Secrets: secrets.NewFinder(configured, settings.Secrets, seed)}
		if err := site.Build(filepath.Join(scratch, server.Name), settings.Decoys.BaseImage); err != nil {
			return err
		}
	}
	return nil
}
