package redaction

import (
	"errors"
	"fmt"

	x86 "github.com/checkpoint-restore/go-criu/v8/crit/images/core-x86"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/creds"
	criucore "github.com/checkpoint-restore/go-criu/v8/crit/images/criu-core"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/rlimit"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/siginfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/timer"
)

// rebuildCore gives the process its confinement, so that it has it from its first instruction.
// Timers, pending signals and references to the forking thread's storage are left behind.
func rebuildCore(old *criucore.CoreEntry, policy Policy) (*criucore.CoreEntry, error) {
	if old.GetMtype() != criucore.CoreEntry_X86_64 || old.ThreadInfo == nil || old.Tc == nil || old.ThreadCore == nil {
		return nil, errors.New("the dump is not of a live x86-64 process")
	}
	was := old.ThreadCore.GetCreds()
	if was.GetUid() != policy.UID || was.GetEuid() != policy.UID || was.GetGid() != policy.GID {
		return nil, fmt.Errorf("the dumped process is user %d, not %d", was.GetEuid(), policy.UID)
	}

	limits := &criucore.TaskRlimitsEntry{}
	for _, limit := range policy.Limits {
		limits.Rlimits = append(limits.Rlimits, &rlimit.RlimitEntry{Cur: &limit[0], Max: &limit[1]})
	}
	zero := new(uint64)
	stopped := &timer.ItimerEntry{Isec: zero, Iusec: zero, Vsec: zero, Vusec: zero}
	return &criucore.CoreEntry{
		Mtype: old.Mtype,
		ThreadInfo: &x86.ThreadInfoX86{
			ClearTidAddr: zero,
			Gpregs:       parkedRegisters(old.ThreadInfo.Gpregs),
			Fpregs:       emptyVectorRegisters(old.ThreadInfo.Fpregs),
			Tls:          old.ThreadInfo.Tls,
		},
		Tc: &criucore.TaskCoreEntry{
			TaskState:   old.Tc.TaskState,
			ExitCode:    new(uint32),
			Personality: new(uint32),
			Flags:       old.Tc.Flags,
			BlkSigset:   old.Tc.BlkSigset,
			Comm:        old.Tc.Comm,
			Sigactions:  old.Tc.Sigactions,
			Timers:      &timer.TaskTimersEntry{Real: stopped, Virt: stopped, Prof: stopped},
			SignalsS:    &siginfo.SignalQueueEntry{},
			Rlimits:     limits,
		},
		ThreadCore: &criucore.ThreadCoreEntry{
			FutexRla:      zero,
			FutexRlaLen:   new(uint32),
			SchedNice:     new(int32),
			SchedPolicy:   new(uint32),
			BlkSigset:     old.ThreadCore.BlkSigset,
			Comm:          old.ThreadCore.Comm,
			SignalsP:      &siginfo.SignalQueueEntry{},
			Creds:         credentials(policy),
			SeccompMode:   new(criucore.SeccompMode_filter),
			SeccompFilter: new(uint32),
		},
	}, nil
}

func credentials(policy Policy) *creds.CredsEntry {
	uid, gid, none := &policy.UID, &policy.GID, []uint32{0, 0}
	return &creds.CredsEntry{
		Uid: uid, Euid: uid, Suid: uid, Fsuid: uid,
		Gid: gid, Egid: gid, Sgid: gid, Fsgid: gid,
		Groups: []uint32{policy.GID},
		CapInh: none, CapPrm: none, CapEff: none, CapBnd: none, CapAmb: none,
		Secbits:    new(uint32),
		NoNewPrivs: new(uint32(1)),
	}
}

// parkedRegisters keeps what libhp's parking code uses: the stack and its system calls' arguments.
func parkedRegisters(registers *x86.UserX86RegsEntry) *x86.UserX86RegsEntry {
	for _, unused := range []**uint64{
		&registers.Cx, &registers.R9, &registers.R11,
		&registers.R12, &registers.R13, &registers.R14, &registers.R15,
	} {
		*unused = new(uint64)
	}
	return registers
}

// emptyVectorRegisters keeps only the control words. The rest can hold AES round keys and the
// last bytes that were copied for anyone.
func emptyVectorRegisters(old *x86.UserX86FpregsEntry) *x86.UserX86FpregsEntry {
	empty := &x86.UserX86FpregsEntry{
		Cwd: old.Cwd, Mxcsr: old.Mxcsr, MxcsrMask: old.MxcsrMask,
		Swd: new(uint32), Twd: new(uint32), Fop: new(uint32), Rip: new(uint64), Rdp: new(uint64),
		StSpace:  make([]uint32, len(old.StSpace)),
		XmmSpace: make([]uint32, len(old.XmmSpace)),
	}
	if extended := old.Xsave; extended != nil {
		empty.Xsave = &x86.UserX86XsaveEntry{
			XstateBv:    extended.XstateBv,
			YmmhSpace:   make([]uint32, len(extended.YmmhSpace)),
			BndregState: make([]uint64, len(extended.BndregState)),
			BndcsrState: make([]uint64, len(extended.BndcsrState)),
			OpmaskReg:   make([]uint64, len(extended.OpmaskReg)),
			ZmmUpper:    make([]uint64, len(extended.ZmmUpper)),
			Hi16Zmm:     make([]uint64, len(extended.Hi16Zmm)),
			Pkru:        extended.Pkru,
		}
	}
	return empty
}
