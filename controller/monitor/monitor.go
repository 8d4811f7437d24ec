// Package monitor is the controller's one long-lived root process. It admits connections, drives
// CRIU, makes containers and attaches the watches, and leaves all else to the processes that it starts.
package monitor

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/paths"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/criu"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/handoff"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/handoff/dump"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/prepare"
	"kipper/controller/monitor/record"
	"kipper/controller/monitor/reexec"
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
	options Options
	slots   *container.Block
	admin   *child.Child
	ready   chan struct{}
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
	planned, err := child.RunTask(ctx, calls.MakePlan, settings)
	if err != nil {
		return err
	}
	state, err := lockState(planned.StateDir)
	if err != nil {
		return err
	}
	defer state.Close()
	m := &monitor{
		Service: &handoff.Service{Plan: &planned, Options: options.Options, Gate: admit.NewGate(&planned)},
		options: options, ready: make(chan struct{}),
	}
	defer m.close()
	for _, server := range planned.Servers {
		running := &worker.Server{Server: server}
		m.Targets = append(m.Targets, &handoff.Target{
			Server: running, Prepare: prepare.New(settings, planned.Seed.Value, running), Reexec: reexec.New(server),
		})
	}
	if m.Alarm, err = admit.LoadAlarm(planned.StateDir); err != nil {
		return err
	}
	if m.slots, err = container.ClaimBlock(planned.Decoys.Max); err != nil {
		return err
	}
	m.closers = append(m.closers, m.slots.Close)
	if err := m.startRecorder(ctx); err != nil {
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
	calls.Recorder, calls.Admin, calls.Redactor, calls.Verifier, calls.Relay, calls.Traffic, calls.FakeNetwork, calls.FileWatch,
}

func (m *monitor) child(program *child.Program, role string, input []byte) *child.Child {
	id := m.slots.HelperUID() + slices.Index(roles, role)
	return child.New(child.Spec{Program: program, Role: role, UID: id, GID: id, Input: input, Requests: m.requestsOf(role)})
}

// helper starts one. If that fails, its first call says why.
func (m *monitor) helper(role string) *child.Child {
	helper := m.child(child.Helper, role, nil)
	m.closers = append(m.closers, helper.Close)
	_, _ = helper.Start()
	return helper
}

// startRecorder also tells of what has gone since the last controller ran.
func (m *monitor) startRecorder(ctx context.Context) error {
	m.Recorder = record.New(m.child(child.Recorder, calls.Recorder, m.Plan.Recorder.Settings))
	m.closers = append(m.closers, m.Recorder.Close)
	report, err := calls.Report.Call(ctx, m.Recorder, ipc.None{})
	if err != nil {
		return err
	}
	m.Problems.AlertThrough(m.Recorder.Alert)
	seed := m.Plan.Seed
	if seed.HadSpare && report.StoreIsNew {
		m.Recorder.Alert(m.Plan.Recorder.Database + " was missing or empty, and a new store is started; earlier incidents are gone")
	}
	if !seed.HadFile && !seed.HadSpare && !report.StoreIsNew {
		m.Recorder.Alert("the seed and its spare were missing from " + m.Plan.StateDir + ", so all honeytokens are new; export them again")
	}
	if saved, _ := os.ReadFile(seed.SparePath); !bytes.Equal(saved, seed.Value) {
		// If this fails, as on a full disk, the keeper tries again and reports it.
		_ = renameio.WriteFile(seed.SparePath, seed.Value, 0o600)
	}
	return nil
}

func (m *monitor) buildPools(ctx context.Context) (err error) {
	m.Redaction = redact.Helpers{Redactor: m.helper(calls.Redactor), Verifier: m.helper(calls.Verifier)}
	m.Watcher = watch.Start(m.Plan, m.Recorder, watch.Helpers{
		Relay: m.helper(calls.Relay), Traffic: m.helper(calls.Traffic), FileWatch: m.helper(calls.FileWatch),
	})
	shared := decoy.Shared{Plan: m.Plan, Slots: m.slots, CRIU: criu.New(paths.CRIU()), FakeNetwork: m.helper(calls.FakeNetwork)}
	m.closers = append(m.closers, m.Watcher.Close, shared.CRIU.Close)
	for _, target := range m.Targets {
		if m.options.NeedsDecoys {
			if err := target.Prepare.CheckPublic(ctx); err != nil {
				return err
			}
		}
		if target.Pool, err = decoy.NewPool(shared, target.Server, target.Prepare); err != nil {
			return err
		}
		target.Dumper = dump.New(shared.CRIU)
		m.closers = append(m.closers, target.Pool.Close, target.Dumper.Close)
		// Without decoys, attempts are still recorded, and the status names the cause.
		if err := target.Pool.Mend(ctx); err != nil && m.options.NeedsDecoys {
			return err
		}
	}
	return nil
}

func (m *monitor) serve(parent context.Context) error {
	// Anyone may connect, because the kernel says who has.
	workers, err := listen("unixpacket", m.Plan.Socket, 0o666)
	if err != nil {
		return err
	}
	defer workers.Close()
	admits := newAdmitsLink(m.Plan)
	if _, err := admits.mend(); err != nil {
		return err
	}
	defer admits.remove()
	commands, err := listen("unix", m.Plan.AdminSocket, 0o600)
	if err != nil {
		return err
	}
	defer commands.Close()

	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	defer stop(nil)
	defer context.AfterFunc(parent, func() {
		stop(ErrStopping)
		workers.Close()
	})()
	m.Prepare(ctx)
	var running sync.WaitGroup
	for _, target := range m.Targets {
		m.lookAfter(ctx, target, &running)
	}
	files := m.keptFiles(workers, admits, commands)
	m.check(ctx, files)
	running.Go(func() { m.keep(ctx, files) })
	close(m.ready)
	go m.passToAdminHelper(commands)
	for _, warning := range m.Plan.Warnings {
		slog.Warn(warning)
	}
	slog.Info("ready", "mode", m.Plan.Mode, "socket", m.Plan.Socket)
	if m.options.Ready != nil {
		m.options.Ready(m.Plan.Mode, func() error {
			_, err := m.status(ctx)
			return err
		})
	}
	newReception(workers, m.Service, &running).run(ctx)
	running.Wait()
	m.Service.Close()
	return nil
}

func (m *monitor) lookAfter(ctx context.Context, target *handoff.Target, running *sync.WaitGroup) {
	running.Go(func() { target.Server.WatchForStock(ctx, m.Recorder.Alert) })
	if target.Pool == nil {
		return
	}
	running.Go(func() { target.Pool.Run(ctx) })
	running.Go(func() { m.Watch(ctx, target) })
	running.Go(func() { target.Reexec.Run(ctx) })
	if m.Plan.SnapshotRefresh > 0 {
		running.Go(func() { target.Prepare.Refresh(ctx, m.Plan.SnapshotRefresh, target.Pool.Rebuild, m.Recorder.Alert) })
	}
}

// passToAdminHelper has a helper speak HTTP on each connection, until the socket is closed.
func (m *monitor) passToAdminHelper(commands *socket) {
	for {
		conn, err := commands.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(time.Second)
			continue
		}
		if file, err := conn.File(); err == nil {
			_ = calls.AnswerAdmin.Send(context.Background(), m.admin, ipc.None{}, file)
			file.Close()
		}
		conn.Close()
	}
}
