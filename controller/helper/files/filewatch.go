// Package files sees the files that decoys open and write, through fanotify marks on their own
// mounts. Unlike a hook on system calls, that costs production nothing, names a file whatever link
// led to it, and hands over its content even if it has been deleted.
package files

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

const (
	// A program waits at its start until all earlier events have been dealt with. So they keep
	// their order among the programs, and a file is copied before the next program can change it.
	watchedEvents = unix.FAN_OPEN | unix.FAN_CLOSE_WRITE | unix.FAN_OPEN_EXEC_PERM
	// What one decoy can cost: open descriptors at a time, and events in all.
	maxWaiting = 128
	maxEvents  = 200_000
)

// Access is one use of a file. File is closed after the call that shows it, and never blocks.
type Access struct {
	Time time.Time
	PID  int
	Path string
	// Written is false for an open, and true for the close of a file that was open for writing.
	Written bool
	File    *os.File
}

// Observer is told what happens on one mount.
type Observer interface {
	// WantsOpens picks the paths whose opens are shown. It must be quick.
	WantsOpens(path string) bool
	Accessed(Access)
}

// Watcher is one fanotify group. The kernel gives root only 128, so all decoys share it.
type Watcher struct {
	group *os.File

	mutex   sync.Mutex // held while events are read; guards the rest
	buffer  [4096]byte
	byMount map[uint64]*Watch
}

// Watch is the watch on one mount.
type Watch struct {
	watcher  *Watcher
	root     *os.File
	mount    uint64
	observer Observer
	waiting  chan func()
	done     chan struct{}
	// The watcher's mutex guards these.
	seen, lost int64
}

// Start makes a Watcher.
func Start() (*Watcher, error) {
	descriptor, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK,
		unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_LARGEFILE)
	if err != nil {
		return nil, fmt.Errorf("fanotify is not available: %w", err)
	}
	watcher := &Watcher{group: os.NewFile(uintptr(descriptor), "fanotify"), byMount: map[uint64]*Watch{}}
	raw, err := watcher.group.SyscallConn()
	if err != nil {
		watcher.Close()
		return nil, err
	}
	go raw.Read(func(group uintptr) bool {
		for watcher.readSome(int(group)) {
		}
		return false
	})
	return watcher, nil
}

// Close ends it. No mount may be watched.
func (w *Watcher) Close() { w.group.Close() }

func mountOf(descriptor int) (uint64, error) {
	var facts unix.Statx_t
	err := unix.Statx(descriptor, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &facts)
	return facts.Mnt_id, err
}

// Watch watches the mount that root is the root of. Root must stay open until Stop.
func (w *Watcher) Watch(root *os.File, observer Observer) (*Watch, error) {
	mount, err := mountOf(int(root.Fd()))
	if err != nil {
		return nil, err
	}
	watch := &Watch{watcher: w, root: root, mount: mount, observer: observer, waiting: make(chan func(), maxWaiting), done: make(chan struct{})}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if err := watch.mark(unix.FAN_MARK_ADD); err != nil {
		return nil, fmt.Errorf("fanotify cannot mark the decoy's mount: %w", err)
	}
	w.byMount[mount] = watch
	go func() {
		defer close(watch.done)
		for work := range watch.waiting {
			work()
		}
	}()
	return watch, nil
}

func (w *Watch) mark(action uint) error {
	return linux.Control(w.watcher.group, func(group int) error {
		return unix.FanotifyMark(group, action|unix.FAN_MARK_MOUNT, watchedEvents, int(w.root.Fd()), "")
	})
}

// Stop returns once every access so far has been shown. It counts those that could not be, and
// reports whether the watch ended early because there were too many.
func (w *Watch) Stop() (lost int64, exhausted bool) {
	watcher := w.watcher
	_ = w.mark(unix.FAN_MARK_REMOVE)
	_ = linux.Control(watcher.group, func(group int) error {
		// The kernel's queue holds 16,384, and other decoys may keep it from ever being empty.
		for turn := 0; turn < 16384*unix.FAN_EVENT_METADATA_LEN/len(watcher.buffer)+1 && watcher.readSome(group); turn++ {
		}
		return nil
	})
	watcher.mutex.Lock()
	delete(watcher.byMount, w.mount)
	watcher.mutex.Unlock()
	close(w.waiting)
	<-w.done
	return w.lost, w.seen >= maxEvents
}

// readSome reports whether there may be more to read.
func (w *Watcher) readSome(group int) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	size, err := unix.Read(group, w.buffer[:])
	if err != nil {
		// Any other error is the kernel's failure to open one event's file, and uses that event up.
		return err != unix.EAGAIN || queued(group)
	}
	for data := w.buffer[:size]; len(data) > 0; {
		var event unix.FanotifyEventMetadata
		if _, err := binary.Decode(data, binary.NativeEndian, &event); err != nil {
			break
		}
		w.dispatch(event)
		data = data[event.Event_len:]
	}
	return true
}

// queued tells an empty queue from a file with a lease on it, as both give EAGAIN.
func queued(group int) bool {
	bytes, _ := unix.IoctlGetInt(group, unix.TIOCINQ)
	return bytes > 0
}

func (w *Watcher) dispatch(event unix.FanotifyEventMetadata) {
	if event.Fd < 0 {
		// The queue overflowed, and the kernel does not say with whose events.
		for _, watch := range w.byMount {
			watch.lost++
		}
		return
	}
	finish := func(file *os.File) {
		if event.Mask&unix.FAN_OPEN_EXEC_PERM != 0 {
			_ = binary.Write(w.group, binary.NativeEndian, unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_ALLOW})
		}
		file.Close()
	}
	mount, _ := mountOf(int(event.Fd))
	file := os.NewFile(uintptr(event.Fd), "a decoy's file")
	// The controller itself writes into a decoy before the visitor gets there.
	if watch := w.byMount[mount]; watch == nil || int(event.Pid) == os.Getpid() || !watch.enqueue(event, file, finish) {
		finish(file)
	}
}

// enqueue reports whether it has taken over the call to finish.
func (w *Watch) enqueue(event unix.FanotifyEventMetadata, file *os.File, finish func(*os.File)) bool {
	if w.seen++; w.seen == maxEvents {
		_ = w.mark(unix.FAN_MARK_REMOVE)
	}
	access := Access{Time: time.Now(), PID: int(event.Pid), Written: event.Mask&unix.FAN_CLOSE_WRITE != 0, File: file}
	work := func() { finish(file) }
	if event.Mask&unix.FAN_OPEN_EXEC_PERM == 0 {
		if access.Path = pathOf(int(event.Fd)); !access.Written && !w.observer.WantsOpens(access.Path) {
			return false
		}
		work = func() {
			w.observer.Accessed(access)
			finish(file)
		}
	}
	select {
	case w.waiting <- work:
		return true
	default:
		if access.Path != "" {
			w.lost++
		}
		return false
	}
}

// pathOf is the file's path as the decoy sees it.
func pathOf(descriptor int) string {
	path, err := os.Readlink(fmt.Sprint("/proc/self/fd/", descriptor))
	if err != nil {
		return "(a path of over 4,096 bytes)"
	}
	var facts unix.Stat_t
	if unix.Fstat(descriptor, &facts) == nil && facts.Nlink == 0 {
		return strings.TrimSuffix(path, " (deleted)")
	}
	return path
}
