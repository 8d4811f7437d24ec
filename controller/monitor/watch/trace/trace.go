// Package trace sees the programs that decoys run, from the host's kernel. One eBPF program serves
// them all, and passes over every process that is not in a watched cgroup.
package trace

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"structs"
	"sync"
	"time"
	"unsafe"

	"kipper/controller/common/calls"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// object is bpf/exec.c, as `make bpf` compiled it.
//
//go:embed exec_bpfel.o
var object []byte

// record is struct record of bpf/exec.c.
type record struct {
	_                                structs.HostLayout
	Cgroup, Monotonic, ArgumentBytes uint64
	PID, ParentPID                   uint32
	ParentName                       [16]byte
	Executable                       [512]byte
	Arguments                        [4096]byte
}

// Tracer is the loaded program. One goroutine reads its records and calls the watchers.
type Tracer struct {
	loaded   *ebpf.Collection
	attached link.Link
	reader   *ringbuf.Reader
	watchers sync.Map // func(calls.Exec), by cgroup

	flushing sync.Mutex // held from a flush until the reading goroutine answers it on flushed
	flushed  chan struct{}
}

// Start loads the program, for up to maxCgroups at a time.
func Start(maxCgroups int) (*Tracer, error) {
	kernel, err := btf.LoadKernelSpec()
	if err != nil {
		return nil, fmt.Errorf("the kernel has no BTF: %w", err)
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	spec.Maps["watched"].MaxEntries = uint32(maxCgroups)
	loaded, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Programs: ebpf.ProgramOptions{KernelTypes: kernel}})
	if err != nil {
		return nil, fmt.Errorf("the kernel refused the eBPF program: %w", err)
	}
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: "sched_process_exec", Program: loaded.Programs["kipper_exec"]})
	if err != nil {
		loaded.Close()
		return nil, fmt.Errorf("the tracepoint sched_process_exec: %w", err)
	}
	reader, err := ringbuf.NewReader(loaded.Maps["records"])
	if err != nil {
		attached.Close()
		loaded.Close()
		return nil, err
	}
	tracer := &Tracer{loaded: loaded, attached: attached, reader: reader, flushed: make(chan struct{})}
	go tracer.read()
	return tracer, nil
}

// Close unloads it. No cgroup may be watched.
func (t *Tracer) Close() {
	t.reader.Close()
	t.attached.Close()
	t.loaded.Close()
}

// Watch shows each exec in a cgroup of the unified hierarchy, until stop. That returns once all
// have been shown, with the number that the kernel had no room for.
func (t *Tracer) Watch(cgroup uint64, show func(calls.Exec)) (stop func() (lost int64), err error) {
	watched := t.loaded.Maps["watched"]
	if err := watched.Put(cgroup, int64(0)); err != nil {
		return nil, err
	}
	t.watchers.Store(cgroup, show)
	return func() (lost int64) {
		_ = watched.Lookup(cgroup, &lost)
		_ = watched.Delete(cgroup)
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
			show.(func(calls.Exec))(written.exec())
		}
	}
}

func untilZero(text []byte) []byte {
	before, _, _ := bytes.Cut(text, []byte{0})
	return before
}

func (r *record) exec() calls.Exec {
	var monotonic unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic)
	now := time.Now()
	size := min(r.ArgumentBytes, uint64(len(r.Arguments)))
	return calls.Exec{
		Time: now.Add(time.Duration(int64(r.Monotonic) - monotonic.Nano())),
		PID:  int(r.PID), ParentPID: int(r.ParentPID), ParentName: untilZero(r.ParentName[:]), Executable: untilZero(r.Executable[:]),
		Arguments: r.Arguments[:size], LostBytes: int64(r.ArgumentBytes - size),
	}
}
