package output

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
)

// file appends JSON lines.
type file struct {
	node, path string

	mutex sync.Mutex
	open  *os.File
}

// onHangUp listens at once, and returns the loop that opens the file, now and after each SIGHUP.
func (f *file) onHangUp(ctx context.Context) func() {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	return func() {
		defer signal.Stop(hangUps)
		for {
			// An empty batch makes the file. If that fails, the next event reports it.
			_ = f.send(ctx, batch{})
			select {
			case <-hangUps:
				f.close()
			case <-ctx.Done():
				f.close()
				return
			}
		}
	}
}

func (f *file) send(_ context.Context, next batch) (err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.open == nil {
		if err := os.MkdirAll(filepath.Dir(f.path), 0o750); err != nil {
			return err
		}
		// Others may be able to write in a folder of logs.
		if f.open, err = os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o640); err != nil {
			return err
		}
	}
	info, err := f.open.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return errors.Join(err, errors.New(f.path+" is not a plain file"))
	}
	var lines []byte
	for _, each := range next.entries {
		lines = append(append(lines, each.document(f.node)...), '\n')
	}
	if _, err = f.open.Write(lines); err != nil {
		// A full disk must not leave half a line for the next try to continue.
		_ = f.open.Truncate(info.Size())
	}
	return err
}

func (f *file) close() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.open.Close()
	f.open = nil
}
