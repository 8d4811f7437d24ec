package files

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/ipc"
	"kipper/controller/common/listing"
)

// This file reads a fanotify group that is marked on one decoy's mount. Unlike a hook on system calls,
// that costs production nothing, names a file whatever link led to it, and hands over its content
// even if it has been deleted.

const (
	// What one decoy can cost.
	maxEvents     = 200_000
	maxRemembered = 8000
	maxListings   = 8
)

// Watcher serves the watches of all decoys.
type Watcher struct {
	// descriptors is this process's folder of them in /proc, on a mount of its own.
	descriptors int

	mutex sync.Mutex
	// bait has the listings that have been read, by their inodes.
	bait map[uint64]map[string]bool
}

// NewWatcher must be called as root.
func NewWatcher() (*Watcher, error) {
	descriptors, err := unix.OpenTree(unix.AT_FDCWD, "/proc/self/fd", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	return &Watcher{descriptors: descriptors, bait: map[uint64]map[string]bool{}}, err
}

// Methods are its role's.
func (w *Watcher) Methods() []ipc.Handler { return []ipc.Handler{calls.WatchFiles.Handle(w.serve)} }

func (w *Watcher) baitOf(file *os.File) (map[string]bool, error) {
	var facts unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &facts); err != nil {
		return nil, err
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.bait[facts.Ino] == nil {
		layer, err := listing.Read[listing.Layer](file)
		if err != nil {
			return nil, err
		}
		if len(w.bait) == maxListings {
			clear(w.bait)
		}
		w.bait[facts.Ino] = layer.Planted
	}
	return w.bait[facts.Ino], nil
}

// watch is the watch on one decoy.
type watch struct {
	*examiner
	calls.Watching
	descriptors, group, seen int
	bait                     map[string]bool
	reads                    map[opening]bool
}

type opening struct {
	pid  int
	path string
}

func (w *Watcher) serve(call ipc.Call, watching calls.Watching) (_ ipc.None, err error) {
	findings, group := call.Files[0], call.Files[1]
	this := &watch{
		examiner: newExaminer(findings, evidence.Share(watching.IncidentBytes, evidence.Content)),
		Watching: watching, descriptors: w.descriptors, group: int(group.Fd()), reads: map[opening]bool{},
	}
	if this.bait, err = w.baitOf(call.Files[2]); err != nil {
		return ipc.None{}, err
	}
	raw, err := group.SyscallConn()
	if err != nil {
		return ipc.None{}, err
	}
	defer context.AfterFunc(call.Context, func() { _ = group.SetReadDeadline(time.Now()) })()
	_ = raw.Read(func(uintptr) bool { return this.drain() })
	if this.drain() {
		this.Report(evidence.Finding{Missing: calls.NoFiles + "the watch ended after 200,000 uses of files"})
	}
	this.Report(evidence.Finding{Finished: true})
	return ipc.None{}, nil
}

// drain deals with each queued event in turn, and reports whether there have been too many.
func (w *watch) drain() (exhausted bool) {
	var buffer [64 * unix.FAN_EVENT_METADATA_LEN]byte
	for w.seen < maxEvents {
		size, err := unix.Read(w.group, buffer[:])
		// A file with a lease on it gives EAGAIN too. Like any other failure to open one, that uses its event up.
		if err != nil {
			if queued, _ := unix.Poll([]unix.PollFd{{Fd: int32(w.group), Events: unix.POLLIN}}, 0); queued == 0 {
				return false
			}
			w.seen++
			continue
		}
		now := time.Now()
		for data := range slices.Chunk(buffer[:size], unix.FAN_EVENT_METADATA_LEN) {
			var event unix.FanotifyEventMetadata
			_, _ = binary.Decode(data, binary.NativeEndian, &event)
			w.seen++
			w.take(now, event)
		}
	}
	return true
}

func (w *watch) take(at time.Time, event unix.FanotifyEventMetadata) {
	if event.Fd < 0 {
		// The queue overflowed.
		w.Report(evidence.Finding{LostEvents: 1})
		return
	}
	file := os.NewFile(uintptr(event.Fd), "a decoy's file")
	defer file.Close()
	process := &evidence.Process{PID: int(event.Pid)}
	switch {
	case event.Mask&unix.FAN_OPEN_EXEC_PERM != 0:
		answer, _ := binary.Append(nil, binary.NativeEndian, unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_ALLOW})
		_, _ = unix.Write(w.group, answer)
	case process.PID == w.MonitorPID:
	case event.Mask&unix.FAN_CLOSE_WRITE != 0:
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			w.written(at, process, w.pathOf(event.Fd), file, info.Size())
		}
	default:
		w.opened(at, process, w.pathOf(event.Fd))
	}
}

// opened reports a honey file once for each process: a server reads on a visitor's behalf again and
// again, and a tool often twice in a row.
func (w *watch) opened(at time.Time, process *evidence.Process, path string) {
	key := opening{process.PID, path}
	if !w.bait[path] || w.reads[key] {
		return
	}
	if len(w.reads) < maxRemembered {
		w.reads[key] = true
	}
	file := &evidence.File{Path: printablePath(path)}
	w.Report(evidence.Finding{Event: &evidence.Event{Time: at, Kind: evidence.KindRead, Process: process, File: file}})
}

// pathOf is the file's path as the decoy sees it.
func (w *watch) pathOf(descriptor int32) string {
	var buffer [unix.PathMax]byte
	size, err := unix.Readlinkat(w.descriptors, fmt.Sprint(descriptor), buffer[:])
	if err != nil {
		return "(a path of over 4,096 bytes)"
	}
	var facts unix.Stat_t
	if unix.Fstat(int(descriptor), &facts) == nil && facts.Nlink == 0 {
		return strings.TrimSuffix(string(buffer[:size]), " (deleted)")
	}
	return string(buffer[:size])
}
