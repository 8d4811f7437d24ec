// Package trace sees the programs that decoys run, from the host's kernel. One eBPF program serves
// them all, and passes over every process that is not in a watched cgroup.
package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

const ringBytes = 2 << 20

// Exec is the start of a program. Its bytes are valid only during the call that shows it.
type Exec struct {
	Time                   time.Time
	PID, ParentPID         int
	ParentName, Executable []byte
	Arguments              [][]byte
	// LostBytes is how much of the arguments did not fit.
	LostBytes int64
}

// Tracer is the loaded program.
type Tracer struct {
	watched *ebpf.Map
	reader  *ringbuf.Reader
	opened  []io.Closer

	flushing sync.Mutex
	flushed  chan struct{}
	watchers sync.Map // func(Exec), by cgroup
}

// Start loads the program, for up to maxCgroups at a time.
func Start(maxCgroups int) (_ *Tracer, err error) {
	tracer := &Tracer{flushed: make(chan struct{})}
	defer func() {
		if err != nil {
			tracer.Close()
		}
	}()
	kernel, err := readLayout()
	if err != nil {
		return nil, err
	}
	if tracer.watched, err = ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: 8, ValueSize: 8, MaxEntries: uint32(maxCgroups)}); err != nil {
		return nil, fmt.Errorf("eBPF is not available: %w", err)
	}
	tracer.opened = append(tracer.opened, tracer.watched)
	ring, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.RingBuf, MaxEntries: ringBytes})
	if err != nil {
		return nil, fmt.Errorf("eBPF has no ring buffers: %w", err)
	}
	tracer.opened = append(tracer.opened, ring)
	// The kernel lets a program read its memory only under such a licence.
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "kipper_exec", Type: ebpf.RawTracepoint, License: "Dual MIT/GPL", Instructions: onExec(kernel, tracer.watched, ring),
	})
	if err != nil {
		return nil, fmt.Errorf("the kernel refused the eBPF program: %w", err)
	}
	defer program.Close()
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: "sched_process_exec", Program: program})
	if err != nil {
		return nil, fmt.Errorf("the tracepoint sched_process_exec: %w", err)
	}
	tracer.opened = append(tracer.opened, attached)
	if tracer.reader, err = ringbuf.NewReader(ring); err != nil {
		return nil, err
	}
	tracer.opened = append(tracer.opened, tracer.reader)
	go tracer.read()
	return tracer, nil
}

// Close unloads it. No cgroup may be watched.
func (t *Tracer) Close() {
	for _, each := range slices.Backward(t.opened) {
		each.Close()
	}
}

// Watch shows each exec in a cgroup of the unified hierarchy, until stop. That returns once all
// have been shown, with the number that the kernel had no room for.
func (t *Tracer) Watch(cgroup uint64, show func(Exec)) (stop func() (lost int64), err error) {
	if err := t.watched.Put(cgroup, int64(0)); err != nil {
		return nil, err
	}
	t.watchers.Store(cgroup, show)
	return func() (lost int64) {
		_ = t.watched.Lookup(cgroup, &lost)
		_ = t.watched.Delete(cgroup)
		t.flushing.Lock()
		defer t.flushing.Unlock()
		if t.reader.Flush() == nil {
			<-t.flushed
		}
		t.watchers.Delete(cgroup)
		return lost
	}, nil
}

func (t *Tracer) read() {
	defer close(t.flushed)
	var sample ringbuf.Record
	for {
		err := t.reader.ReadInto(&sample)
		if errors.Is(err, ringbuf.ErrFlushed) {
			t.flushed <- struct{}{}
			continue
		} else if err != nil {
			return
		}
		var written record
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&written)), unsafe.Sizeof(written)), sample.RawSample)
		if show, ok := t.watchers.Load(written.Cgroup); ok {
			show.(func(Exec))(written.exec())
		}
	}
}

func untilZero(text []byte) []byte {
	before, _, _ := bytes.Cut(text, []byte{0})
	return before
}

func (r *record) exec() Exec {
	var monotonic unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic)
	now := time.Now()
	size := min(r.ArgumentBytes, uint64(len(r.Arguments)))
	return Exec{
		Time: now.Add(time.Duration(int64(r.Monotonic) - monotonic.Nano())),
		PID:  int(r.PID), ParentPID: int(r.ParentPID), ParentName: untilZero(r.ParentName[:]), Executable: untilZero(r.Executable[:]),
		Arguments: bytes.Split(bytes.TrimSuffix(r.Arguments[:size], []byte{0}), []byte{0}), LostBytes: int64(r.ArgumentBytes - size),
	}
}
