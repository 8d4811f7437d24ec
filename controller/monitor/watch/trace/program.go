package trace

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// record is what the program writes for each exec.
type record struct {
	Cgroup, Monotonic uint64
	// ArgumentBytes is their whole length, which can be more than Arguments holds.
	ArgumentBytes  uint64
	PID, ParentPID uint32
	ParentName     [16]byte
	Executable     [512]byte
	Arguments      [4096]byte
}

// layout is where this kernel keeps the fields that the program reads.
type layout struct{ memory, parent, pid, name, argumentsStart, argumentsEnd, filename int32 }

func offsetIn(members []btf.Member, name string) (int32, bool) {
	for _, member := range members {
		offset := int32(member.Offset.Bytes())
		if member.Name == name {
			return offset, true
		}
		if inner, ok := member.Type.(*btf.Struct); ok && member.Name == "" {
			if further, found := offsetIn(inner.Members, name); found {
				return offset + further, true
			}
		}
	}
	return 0, false
}

func readLayout() (layout, error) {
	types, err := btf.LoadKernelSpec()
	if err != nil {
		return layout{}, fmt.Errorf("the kernel has no BTF: %w", err)
	}
	find := func(structure, field string) int32 {
		candidates, _ := types.AnyTypesByName(structure)
		for _, candidate := range candidates {
			if composite, ok := candidate.(*btf.Struct); ok {
				if offset, found := offsetIn(composite.Members, field); found {
					return offset
				}
			}
		}
		err = errors.Join(err, fmt.Errorf("the kernel's %s has no %s", structure, field))
		return 0
	}
	found := layout{
		memory: find("task_struct", "mm"), parent: find("task_struct", "real_parent"),
		pid: find("task_struct", "tgid"), name: find("task_struct", "comm"),
		argumentsStart: find("mm_struct", "arg_start"), argumentsEnd: find("mm_struct", "arg_end"),
		filename: find("linux_binprm", "filename"),
	}
	return found, err
}

// onExec is the program for the tracepoint sched_process_exec(task, old_pid, binprm). `watched`
// has a count of lost records for each cgroup. For any other cgroup it reads and writes nothing.
func onExec(kernel layout, watched, ring *ebpf.Map) asm.Instructions {
	const (
		context, output, pointer, task = asm.R6, asm.R7, asm.R8, asm.R9
		cgroupSlot, scratchSlot        = -8, -16
	)
	var r record
	var program asm.Instructions
	emit := func(instructions ...asm.Instruction) { program = append(program, instructions...) }
	copyWith := func(helper asm.BuiltinFunc, to asm.Register, toOffset, size int32, from asm.Register, fromOffset int32) {
		emit(asm.Mov.Reg(asm.R3, from), asm.Add.Imm(asm.R3, fromOffset),
			asm.Mov.Reg(asm.R1, to), asm.Add.Imm(asm.R1, toOffset), asm.Mov.Imm(asm.R2, size), helper.Call())
	}
	load := func(to, from asm.Register, offset int32) {
		copyWith(asm.FnProbeReadKernel, asm.RFP, scratchSlot, 8, from, offset)
		emit(asm.LoadMem(to, asm.RFP, scratchSlot, asm.DWord))
	}
	store := func(offset uintptr, from asm.Register) { emit(asm.StoreMem(output, int16(offset), from, asm.DWord)) }

	emit(asm.Mov.Reg(context, asm.R1),
		asm.FnGetCurrentCgroupId.Call(), asm.StoreMem(asm.RFP, cgroupSlot, asm.R0, asm.DWord),
		asm.LoadMapPtr(asm.R1, watched.FD()), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, cgroupSlot),
		asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, "exit"), asm.Mov.Reg(pointer, asm.R0),

		asm.LoadMapPtr(asm.R1, ring.FD()), asm.Mov.Imm(asm.R2, int32(unsafe.Sizeof(r))), asm.Mov.Imm(asm.R3, 0),
		asm.FnRingbufReserve.Call(), asm.JEq.Imm(asm.R0, 0, "lost"), asm.Mov.Reg(output, asm.R0),
		asm.LoadMem(task, context, 0, asm.DWord), asm.LoadMem(asm.R0, asm.RFP, cgroupSlot, asm.DWord))
	store(unsafe.Offsetof(r.Cgroup), asm.R0)
	emit(asm.FnKtimeGetNs.Call())
	store(unsafe.Offsetof(r.Monotonic), asm.R0)
	copyWith(asm.FnProbeReadKernel, output, int32(unsafe.Offsetof(r.PID)), 4, task, kernel.pid)

	load(pointer, task, kernel.parent)
	copyWith(asm.FnProbeReadKernel, output, int32(unsafe.Offsetof(r.ParentPID)), 4, pointer, kernel.pid)
	copyWith(asm.FnProbeReadKernel, output, int32(unsafe.Offsetof(r.ParentName)), int32(len(r.ParentName)), pointer, kernel.name)

	emit(asm.LoadMem(pointer, context, 16, asm.DWord))
	load(pointer, pointer, kernel.filename)
	copyWith(asm.FnProbeReadKernelStr, output, int32(unsafe.Offsetof(r.Executable)), int32(len(r.Executable)), pointer, 0)

	// The new program has not run yet, so it cannot have changed its arguments.
	load(task, task, kernel.memory)
	load(pointer, task, kernel.argumentsStart)
	load(asm.R2, task, kernel.argumentsEnd)
	emit(asm.Sub.Reg(asm.R2, pointer))
	store(unsafe.Offsetof(r.ArgumentBytes), asm.R2)
	emit(asm.JLE.Imm(asm.R2, int32(len(r.Arguments)), "copy"), asm.Mov.Imm(asm.R2, int32(len(r.Arguments))),
		asm.Mov.Reg(asm.R1, output).WithSymbol("copy"), asm.Add.Imm(asm.R1, int32(unsafe.Offsetof(r.Arguments))),
		asm.Mov.Reg(asm.R3, pointer), asm.FnProbeReadUser.Call(),

		asm.Mov.Reg(asm.R1, output), asm.Mov.Imm(asm.R2, 0), asm.FnRingbufSubmit.Call(), asm.Ja.Label("exit"),
		asm.Mov.Imm(asm.R1, 1).WithSymbol("lost"), asm.StoreXAdd(pointer, asm.R1, asm.DWord),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("exit"), asm.Return())
	return program
}
