package recorder

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"mime"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/recorder/settings"
)

// This file is the recorder's file system: an empty root, its own processes in /proc, the store's
// folder, and copies of the files that name servers. Any other file comes from the monitor.

const (
	rootBytes      = 64 << 20
	requestTimeout = 10 * time.Second
	namesInterval  = 10 * time.Second
)

// leaveHost is called as root, in a mount namespace that the recorder has to itself.
func leaveHost(uid int) (*os.File, error) {
	// Go reads each of these once, on first use.
	_, _ = x509.SystemCertPool()
	_, _ = time.Now().Zone()
	_ = mime.TypeByExtension(".html")

	const flags = unix.MS_NODEV | unix.MS_NOSUID | unix.MS_NOEXEC
	for _, step := range []func() error{
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error {
			return unix.Mount("tmpfs", "/run", "tmpfs", flags, fmt.Sprint("mode=755,size=", rootBytes))
		},
		func() error { return os.Chdir("/run") },
		func() error { return os.Mkdir("proc", 0o555) },
		func() error { return unix.Mount("proc", "proc", "proc", flags|unix.MS_RDONLY, "hidepid=invisible") },
		func() error { return os.Mkdir("etc", 0o700) },
		func() error { return os.Chown("etc", uid, uid) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
	} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("making the recorder's root: %w", err)
		}
	}
	return os.Open("/")
}

func (r *recorder) askFor(method ipc.Method[string, ipc.None], path string) (*os.File, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	_, given, err := method.Fetch(ctx, r.monitor, path)
	if err != nil {
		return nil, err
	}
	return given[0], nil
}

func (r *recorder) openLog(path string) (*os.File, error) { return r.askFor(calls.OpenLog, path) }

func (r *recorder) readFile(path string) ([]byte, error) {
	file, err := r.askFor(calls.OpenReadable, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (r *recorder) mountStore() error {
	_, err := calls.GiveStore.Call(context.Background(), r.monitor, ipc.None{})
	return err
}

// copyNameFiles keeps up with the host's, which a change of network replaces.
func (r *recorder) copyNameFiles() {
	for _, path := range settings.NameFiles {
		text, err := r.readFile(path)
		if copied, _ := os.ReadFile(path); err == nil && !bytes.Equal(text, copied) {
			_ = renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path)))
		}
	}
	time.AfterFunc(namesInterval, r.copyNameFiles)
}
