package output

import (
	"context"
	"os"
	"sync"
)

// file appends JSON lines.
type file struct {
	node, path string
	openLog    func(path string) (*os.File, error)

	mutex sync.Mutex
	open  *os.File
}

func (f *file) send(_ context.Context, next batch) (err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.open == nil {
		if f.open, err = f.openLog(f.path); err != nil {
			return err
		}
	}
	info, err := f.open.Stat()
	if err != nil {
		return err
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
