// Package programs reads what the eBPF program has seen, and tells each decoy's timeline of its own.
package programs

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"structs"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/ipc"
)

const (
	maxQueued = 512
	// A decoy's first programs can be seen before its call has come. They wait this long for it.
	unclaimedTime = time.Minute
)

// Record is struct record of task/trace/bpf/exec.c.
type Record struct {
	_                                structs.HostLayout
	Cgroup, Monotonic, ArgumentBytes uint64
	PID, ParentPID                   uint32
	ParentName                       [16]byte
	Executable                       [512]byte
	Arguments                        [4096]byte
}

// Watcher serves the watches of all decoys. One goroutine reads the records, and never waits for a timeline.
type Watcher struct {
	// records stays open for the reader.
	records *ebpf.Map
	reader  *ringbuf.Reader
	reading sync.Once

	mutex  sync.Mutex // guards queues, and each one's claimed
	queues map[uint64]*queue

	flushing sync.Mutex // held from a flush until the reading goroutine answers it on flushed
	flushed  chan struct{}
}

// queue has the programs of one cgroup.
type queue struct {
	execs   chan evidence.Exec
	lost    atomic.Int64
	made    time.Time
	claimed bool
}

// NewWatcher must be called as root. It closes the ring buffer's file.
func NewWatcher(ring *os.File) (*Watcher, error) {
	defer ring.Close()
	descriptor, err := unix.FcntlInt(ring.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	records, err := ebpf.NewMapFromFD(descriptor)
	if err != nil {
		return nil, err
	}
	reader, err := ringbuf.NewReader(records)
	if err != nil {
		records.Close()
		return nil, err
	}
	return &Watcher{records: records, reader: reader, queues: map[uint64]*queue{}, flushed: make(chan struct{})}, nil
}

// Methods are its role's.
func (w *Watcher) Methods() []ipc.Handler {
	return []ipc.Handler{calls.WatchPrograms.Handle(func(call ipc.Call, cgroup uint64) (ipc.None, error) {
		w.Watch(call.Context, cgroup, evidence.NewFindings(call.Files[0]))
		return ipc.None{}, nil
	})}
}

// Watch reports until ctx ends, and then all that the kernel still holds.
func (w *Watcher) Watch(ctx context.Context, cgroup uint64, findings *evidence.Findings) {
	// Nothing is read before the first call, and so nothing as root.
	w.reading.Do(func() { go w.read() })
	own := w.claim(cgroup)
	context.AfterFunc(ctx, func() {
		w.flush()
		w.mutex.Lock()
		defer w.mutex.Unlock()
		delete(w.queues, cgroup)
		close(own.execs)
	})
	for exec := range own.execs {
		findings.Report(evidence.Finding{Exec: &exec})
	}
	findings.Report(evidence.Finding{LostEvents: own.lost.Load(), Finished: true})
}

func (w *Watcher) flush() {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	if w.reader.Flush() == nil {
		<-w.flushed
	}
}

func (w *Watcher) claim(cgroup uint64) *queue {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	own := w.queueOf(cgroup)
	own.claimed = true
	return own
}

// queueOf needs the mutex.
func (w *Watcher) queueOf(cgroup uint64) *queue {
	if w.queues[cgroup] == nil {
		maps.DeleteFunc(w.queues, func(_ uint64, each *queue) bool { return !each.claimed && time.Since(each.made) > unclaimedTime })
		w.queues[cgroup] = &queue{execs: make(chan evidence.Exec, maxQueued), made: time.Now()}
	}
	return w.queues[cgroup]
}

func (w *Watcher) add(record *Record) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	own := w.queueOf(record.Cgroup)
	select {
	case own.execs <- record.exec():
	default:
		own.lost.Add(1)
	}
}

func (w *Watcher) read() {
	defer close(w.flushed)
	var sample ringbuf.Record
	for {
		err := w.reader.ReadInto(&sample)
		if errors.Is(err, ringbuf.ErrFlushed) {
			w.flushed <- struct{}{}
			continue
		} else if err != nil {
			return
		}
		var written Record
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&written)), unsafe.Sizeof(written)), sample.RawSample)
		w.add(&written)
	}
}

func untilZero(text []byte) []byte {
	before, _, _ := bytes.Cut(text, []byte{0})
	return before
}

func (r *Record) exec() evidence.Exec {
	var monotonic unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic)
	now := time.Now()
	size := min(r.ArgumentBytes, uint64(len(r.Arguments)))
	return evidence.Exec{
		Time: now.Add(time.Duration(int64(r.Monotonic) - monotonic.Nano())),
		PID:  int(r.PID), ParentPID: int(r.ParentPID), ParentName: untilZero(r.ParentName[:]), Executable: untilZero(r.Executable[:]),
		Arguments: r.Arguments[:size], LostBytes: int64(r.ArgumentBytes - size),
	}
}
