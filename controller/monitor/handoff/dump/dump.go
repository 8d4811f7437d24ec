// Package dump checkpoints a worker's parked child.
package dump

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/checkpoint-restore/go-criu/v8/rpc"
	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/criu"
	"kipper/controller/monitor/worker"
)

// CRIU runs in the server's namespaces, as it would otherwise take them for part of the dump.
var sharedNamespaces = []string{"pid", "mnt", "net", "ipc", "uts", "cgroup"}

// Dumper dumps the children of one server. It keeps a CRIU process started ahead.
type Dumper struct {
	program *criu.Program
	// preparing keeps workers that start together from each starting a CRIU.
	preparing sync.Mutex

	mutex      sync.Mutex // guards the rest
	spare      *criu.Worker
	spareWhere string
	closed     bool
}

// New makes a Dumper.
func New(program *criu.Program) *Dumper { return &Dumper{program: program} }

// Raw is a dump that has not been redacted. It lies on a root-only tmpfs until Close.
type Raw struct{ criu *criu.Worker }

// Dir is the directory of its images.
func (r Raw) Dir() *os.File { return r.criu.Images }

// Close destroys it.
func (r Raw) Close() { r.criu.Close() }

func (d *Dumper) start(beside *linux.Process, server *worker.Server) (*criu.Worker, error) {
	namespaces, err := beside.Namespaces(sharedNamespaces...)
	if err != nil {
		return nil, err
	}
	defer linux.CloseAll(namespaces...)
	return d.program.Start(criu.Launch{Namespaces: namespaces, Become: func() error { return mayReadLimits(server) }})
}

// mayReadLimits covers hosts where root lacks CAP_SYS_RESOURCE. There CRIU can read the child's
// resource limits only if its real ids are the child's.
func mayReadLimits(server *worker.Server) error {
	if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0); held == 1 {
		return nil
	}
	// Raw calls, because the library's would change every thread.
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESGID, uintptr(server.GID), unchanged, unchanged); errno != 0 {
		return errno
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uintptr(server.UID), unchanged, unchanged); errno != 0 {
		return errno
	}
	return nil
}

func (d *Dumper) swap(next *criu.Worker, where string) (*criu.Worker, string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.closed {
		return next, ""
	}
	previous, previousWhere := d.spare, d.spareWhere
	d.spare, d.spareWhere = next, where
	return previous, previousWhere
}

// Prepare starts a CRIU process for the worker's next child, unless one is waiting.
func (d *Dumper) Prepare(parent *worker.Worker) {
	d.preparing.Lock()
	defer d.preparing.Unlock()
	where, err := parent.NamespaceIDs(sharedNamespaces...)
	d.mutex.Lock()
	ready := d.spare != nil && d.spareWhere == where
	d.mutex.Unlock()
	if err != nil || ready {
		return
	}
	next, err := d.start(parent.Process, parent.Server)
	if err != nil {
		return // This happens again in Dump, which reports it.
	}
	previous, _ := d.swap(next, where)
	if previous != nil {
		previous.Close()
	}
}

func (d *Dumper) take(child *linux.Process, server *worker.Server) (*criu.Worker, error) {
	where, err := child.NamespaceIDs(sharedNamespaces...)
	if err != nil {
		return nil, err
	}
	spare, spareWhere := d.swap(nil, "")
	if spare != nil && spareWhere == where && spare.Waiting() {
		return spare, nil
	}
	if spare != nil {
		spare.Close()
	}
	return d.start(child, server)
}

// Close ends the waiting CRIU process.
func (d *Dumper) Close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.closed = true
	if d.spare != nil {
		d.spare.Close()
	}
}

// Dump checkpoints the child. It stays alive, and ends by itself once its socket is closed: a
// server would log a child that died of a signal.
func (d *Dumper) Dump(ctx context.Context, child *linux.Process, server *worker.Server, files calls.MappedFiles) (Raw, error) {
	socket, err := child.OnlySocket()
	if err != nil {
		return Raw{}, err
	}
	// CRIU sees the inner id, which differs for a server in a container.
	status, err := child.Status()
	pid := int32(status.InnerPID())
	if pid < 0 {
		return Raw{}, errors.Join(fmt.Errorf("process %d has no id", child.PID), err)
	}
	options := &rpc.CriuOpts{Pid: &pid, LeaveRunning: new(true), External: []string{"unix[" + socket + "]"}}
	for _, file := range files {
		options.External = append(options.External, file.DumpName)
	}

	process, err := d.take(child, server)
	if err != nil {
		return Raw{}, err
	}
	_, err = process.Do(ctx, rpc.CriuReqType_DUMP, options)
	if err == nil && !child.Alive() {
		err = fmt.Errorf("process %d ended during its dump", child.PID)
	}
	if err != nil {
		process.Close()
		return Raw{}, err
	}
	return Raw{process}, nil
}
