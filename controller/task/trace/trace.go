// Package trace loads the eBPF program that sees what decoys run, from the host's kernel. One serves
// them all, and passes over every process that is not in a watched cgroup.
package trace

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

// object is bpf/exec.c, as `make bpf` compiled it.
//
//go:embed exec_bpfel.o
var object []byte

// Give answers calls.LoadTracer.
func Give(call ipc.Call, maxCgroups int) (ipc.None, error) {
	files, err := load(maxCgroups)
	if err != nil {
		return ipc.None{}, err
	}
	defer linux.CloseAll(files...)
	return ipc.None{}, call.Give(files...)
}

// load returns the attachment and the two maps. The program runs until the first is closed.
func load(maxCgroups int) (files []*os.File, err error) {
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
	defer loaded.Close()
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: "sched_process_exec", Program: loaded.Programs["kipper_exec"]})
	if err != nil {
		return nil, fmt.Errorf("the tracepoint sched_process_exec: %w", err)
	}
	defer attached.Close()
	type opened = interface{ FD() int }
	for _, each := range []opened{attached.(opened), loaded.Maps["watched"], loaded.Maps["records"]} {
		descriptor, err := unix.FcntlInt(uintptr(each.FD()), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			linux.CloseAll(files...)
			return nil, err
		}
		files = append(files, os.NewFile(uintptr(descriptor), "eBPF"))
	}
	return files, nil
}
