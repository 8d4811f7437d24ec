// Package monitor is the controller's one long-lived root process. It admits connections, drives
// CRIU, makes containers and attaches the watches, and leaves all else to the processes that it starts.
package monitor

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/criu"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/handoff/dump"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/prepare"
	"kipper/controller/monitor/record"
	"kipper/controller/monitor/watch"
	"kipper/controller/monitor/worker"
)

// ErrStopping is why a decoy ends when the controller does.
var ErrStopping = errors.New("the controller stopped")

// Options are for whoever runs a monitor.
type Options struct {
	handoff.Options
	// NeedsDecoys makes it an error to start while no decoy can be built.
	NeedsDecoys bool
	// Ready, if set, is called once it is listening. Check returns once it has answered itself.
	Ready func(mode string, check func() error)
	// ReopenLogs has the outputs' files opened again.
	ReopenLogs <-chan os.Signal
}

// monitor is one run with one set of settings. Its fields are set before ready is closed.
type monitor struct {
	*handoff.Service
	options    Options
	settings   []byte
	admin      *child.Child
	ready      chan struct{}
	trapSetter trapSetter
	// closers are run in reverse.
	closers []func()
}

// Run serves until ctx ends, and leaves nothing but the state folder. Settings are TOML.
func Run(ctx context.Context, settings []byte, options Options) error {
	if os.Geteuid() != 0 {
		return errors.New("the controller must run as root")
	}
	// CRIU inherits this, and the redactor must be able to read what it writes.
	syscall.Umask(0o022)
	planned, locks, err := child.FetchFromTask(ctx, calls.Claim, calls.Claiming{Settings: settings, NeedsDecoys: options.NeedsDecoys})
	if err != nil {
		return err
	}
	defer linux.CloseAll(locks...)
	// If this fails, the next controller clears up.
	defer func() { _, _ = child.RunTask(context.Background(), calls.Release, planned.Block) }()
	m := &monitor{
		Service: &handoff.Service{Plan: &planned, Options: options.Options, Gate: admit.NewGate(&planned)},
		options: options, settings: settings, ready: make(chan struct{}),
	}
	defer m.close()
	for _, server := range planned.Servers {
		running := worker.NewServer(server)
		m.Targets = append(m.Targets, &handoff.Target{
			Server: running, Prepare: prepare.New(settings, planned.Seed, running), Shown: make(chan struct{}, 1),
		})
	}
	if m.Alarm, err = admit.LoadAlarm(planned.StateDir); err != nil {
		return err
	}
	m.Recorder = record.New(m.child(child.Recorder, calls.Recorder, m.Plan.Recorder.Settings))
	m.closers = append(m.closers, m.Recorder.Close)
	// This waits as long as it takes to open the store.
	if _, err := calls.Report.Call(ctx, m.Recorder, nil); err != nil {
		return err
	}
	m.admin = m.helper(calls.Admin)
	if planned.Mode == plan.Decoy {
		if err := m.buildPools(ctx); err != nil {
			return err
		}
	}
	return m.serve(ctx)
}

func (m *monitor) close() {
	for _, closer := range slices.Backward(m.closers) {
		closer()
	}
}

// roles gives each long-lived process its uid, by its place after the first of the block.
var roles = []string{
	calls.Recorder, calls.Admin, calls.Redactor, calls.Verifier, calls.Relay, calls.Traffic, calls.FakeNetwork, calls.FileWatch, calls.ProgramWatch,
	calls.Lender,
}

var urgent = map[string][]string{
	calls.Redactor: {string(calls.RedactDifference)},
	calls.Verifier: {string(calls.Verify)},
	calls.Relay:    {string(calls.JudgeMemory), string(calls.Carry)},
}

func (m *monitor) child(program *child.Program, role string, input []byte) *child.Child {
	id := plan.Slot{Block: m.Plan.Block}.FirstUID() + slices.Index(roles, role)
	return child.New(child.Spec{Program: program, Role: role, UID: id, GID: id, Input: input, Urgent: urgent[role], Requests: m.requestsOf(role)})
}

// helper starts one. If that fails, its first call says why.
func (m *monitor) helper(role string) *child.Child {
	helper := m.child(child.Helper, role, nil)
	m.closers = append(m.closers, helper.Close)
	_, _ = helper.Start()
	return helper
}

func (m *monitor) buildPools(ctx context.Context) error {
	m.Redaction = redact.Helpers{Redactor: m.helper(calls.Redactor), Verifier: m.helper(calls.Verifier)}
	helpers := watch.Helpers{
		Relay: m.helper(calls.Relay), Traffic: m.helper(calls.Traffic), FileWatch: m.helper(calls.FileWatch),
		ProgramWatch: m.child(child.Helper, calls.ProgramWatch, nil),
	}
	if m.Plan.Admission.Lend {
		helpers.Lender = m.helper(calls.Lender)
	}
	m.Watcher = watch.Start(m.Plan, m.Recorder, helpers)
	shared := decoy.Shared{
		Plan: m.Plan, Slots: make(chan plan.Slot, m.Plan.Decoys.Max), CRIU: &criu.Program{},
		FakeNetwork: m.helper(calls.FakeNetwork), Watch: m.Watcher.Prepare,
	}
	for index := range m.Plan.Decoys.Max {
		shared.Slots <- plan.Slot{Block: m.Plan.Block, Index: index + 1}
	}
	m.closers = append(m.closers, m.Watcher.Close, shared.CRIU.Close)
	for _, target := range m.Targets {
		target.Pool, target.Dumper = decoy.NewPool(shared, target.Server, target.Prepare), dump.New(shared.CRIU)
		m.closers = append(m.closers, target.Pool.Close, target.Dumper.Close)
		// Without decoys, attempts are still recorded, and the status names the cause.
		if err := target.Pool.Mend(ctx); err != nil && m.options.NeedsDecoys {
			return err
		}
	}
	return nil
}

func (m *monitor) serve(parent context.Context) error {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	defer stop(nil)
	defer context.AfterFunc(parent, func() { stop(ErrStopping) })()
	var running sync.WaitGroup
	// Anyone may connect, because the kernel says who has.
	workers := &socket{Socket: calls.Socket{Network: "unixpacket", Path: m.Plan.Socket, Mode: 0o666}, running: &running}
	reception := newReception(workers, m.Service)
	workers.receive = func(conn *net.UnixConn) { reception.receive(ctx, conn) }
	commands := &socket{Socket: calls.Socket{Network: "unix", Path: m.Plan.AdminSocket, Mode: 0o600}, running: &running, receive: m.passToAdminHelper}
	keeper := &keeper{monitor: m, sockets: []*socket{workers, commands}}
	for _, each := range keeper.sockets {
		if err := each.listen(ctx); err != nil {
			return err
		}
		defer each.close()
	}
	defer os.Remove(m.Plan.AdmitsLink)
	// A controller that was killed has left its leases' names.
	os.RemoveAll(m.Plan.LeasesDir)
	defer os.RemoveAll(m.Plan.LeasesDir)
	defer m.trapSetter.close()
	keeper.check(ctx)
	m.Prepare(ctx)
	for _, target := range m.Targets {
		m.lookAfter(ctx, target, &running)
	}
	close(m.ready)
	workers.accept()
	commands.accept()
	running.Go(func() { keeper.run(ctx) })
	running.Go(func() { m.EndIdleLeases(ctx) })
	slog.Info("ready", "mode", m.Plan.Mode, "socket", m.Plan.Socket)
	if m.options.Ready != nil {
		m.options.Ready(m.Plan.Mode, func() error {
			_, err := m.status(ctx)
			return err
		})
	}
	<-ctx.Done()
	workers.close()
	commands.close()
	running.Wait()
	m.Service.Close()
	return nil
}

func (m *monitor) lookAfter(ctx context.Context, target *handoff.Target, running *sync.WaitGroup) {
	if target.Pool == nil {
		return
	}
	running.Go(func() { target.Pool.Run(ctx) })
	running.Go(func() { m.Watch(ctx, target) })
	running.Go(func() { target.Reexec(ctx) })
	if m.Plan.SnapshotRefresh > 0 {
		running.Go(func() { target.Prepare.Refresh(ctx, m.Plan.SnapshotRefresh, target.Pool.Rebuild, m.Recorder.Alert) })
	}
}

// passToAdminHelper has a helper speak HTTP on the connection.
func (m *monitor) passToAdminHelper(conn *net.UnixConn) {
	defer conn.Close()
	if file, err := conn.File(); err == nil {
		_ = calls.AnswerAdmin.Send(context.Background(), m.admin, ipc.None{}, file)
		file.Close()
	}
}
