package monitor

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/linux"
	"kipper/controller/common/serverhost"
	"kipper/controller/monitor/decoy"
	"kipper/controller/task/production"
	"kipper/controller/task/secrets"
	"kipper/controller/task/snapshot"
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

// checkPublic catches a mistyped folder when the settings change, and not at the next snapshot.
func checkPublic(server *production.Server) error {
	return serverhost.Host(server.Container).Within(func() error {
		for _, dir := range server.Public {
			if _, err := os.Stat(dir); err != nil {
				return fmt.Errorf("public: %w", err)
			}
		}
		return nil
	})
}

// TakeSnapshot crawls one server's sites for its decoys.
func TakeSnapshot(ctx context.Context, settings *config.Config, configured config.Server, progress io.Writer) error {
	server, err := production.Resolve(configured)
	if err != nil {
		return err
	}
	seed, err := Seed(settings.StateDir)
	if err != nil {
		return err
	}
	return snapshot.Job{Settings: settings, Server: server, Seed: seed, Progress: progress}.Take(ctx)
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
		server, err := production.Resolve(configured)
		if err != nil {
			return err
		}
		site := decoy.Site{Server: server, Seed: seed, Secrets: secrets.NewFinder(server, settings.Secrets, seed)}
		if _, err := site.Secrets.Read(); err != nil {
			return err
		}
		if _, err := site.Build(filepath.Join(scratch, server.Name), settings); err != nil {
			return err
		}
	}
	return nil
}
