package monitor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/ipc"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
)

// requestsOf is all that a role may ask of the monitor. A process that asks for anything else is
// ended, and the helpers that read what visitors send may ask for nothing.
func (m *monitor) requestsOf(role string) []ipc.Handler {
	status := calls.AskStatus.Handle(func(call ipc.Call, _ ipc.None) (calls.Status, error) { return m.status(call.Context) })
	return map[string][]ipc.Handler{
		calls.Recorder: {
			status,
			calls.GiveStore.Handle(m.giveStore),
			calls.OpenLog.Handle(m.openLog),
			calls.OpenReadable.Handle(m.openReadable),
		},
		// Only root can reach this helper.
		calls.Admin: {
			status,
			calls.KillDecoy.Handle(m.killDecoy),
			calls.Rearm.Handle(func(ipc.Call, ipc.None) (ipc.None, error) { return ipc.None{}, m.Rearm() }),
			calls.ExpectTest.Handle(func(_ ipc.Call, source netip.AddrPort) (ipc.None, error) { return ipc.None{}, m.Tests.Expect(source) }),
			calls.RaiseAlert.Handle(m.raiseAlert),
			calls.RebuildDecoys.Handle(m.rebuildDecoys),
		},
	}[role]
}

func (m *monitor) status(ctx context.Context) (calls.Status, error) {
	select {
	case <-m.ready:
	case <-ctx.Done():
		return calls.Status{}, ctx.Err()
	}
	status := m.Tally.Read()
	status.Problems = m.Problems.All()
	report, _ := m.Recorder.Report(ctx, status.Problems)
	status.Recording = report.Status
	state := &status.State
	state.PID, state.Node, state.Mode = os.Getpid(), m.Plan.Node, m.Plan.Mode
	state.Disarmed, state.Workers, state.LostIncidents = incident.Inert(m.Alarm.Reason()), m.Workers(), m.Recorder.Lost()
	state.Pools = []calls.Pool{}
	if m.Plan.Mode == plan.Decoy {
		state.Missing = m.Watcher.Missing()
		for _, target := range m.Targets {
			state.Pools = append(state.Pools, target.Pool.Status())
		}
	}
	return status, nil
}

// giveStore mounts the store's folder in the recorder's root, at its start or after the folder was deleted.
func (m *monitor) giveStore(call ipc.Call, _ ipc.None) (ipc.None, error) {
	pid, err := m.Recorder.Start()
	if err != nil {
		return ipc.None{}, err
	}
	folder := calls.StoreFolder{Path: filepath.Dir(m.Plan.Recorder.Database), PID: pid, UID: m.Recorder.UID}
	return child.RunTask(call.Context, calls.MountStore, folder)
}

// openLog follows no link, since others may be able to write in a folder of logs.
func (m *monitor) openLog(call ipc.Call, path string) (ipc.None, error) {
	if !slices.Contains(m.Plan.Recorder.Logs, path) {
		return ipc.None{}, errors.New("the settings name no such log")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return ipc.None{}, err
	}
	return ipc.None{}, sendFile(call, path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW)
}

func (m *monitor) openReadable(call ipc.Call, path string) (ipc.None, error) {
	if !slices.Contains(m.Plan.Recorder.Readable, path) {
		return ipc.None{}, errors.New("the settings name no such file")
	}
	return ipc.None{}, sendFile(call, path, os.O_RDONLY)
}

func sendFile(call ipc.Call, path string, flags int) error {
	file, err := os.OpenFile(path, flags|syscall.O_NONBLOCK, 0o640)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.New(path + " is not a plain file")
	}
	return call.Give(file)
}

func (m *monitor) killDecoy(_ ipc.Call, name string) (ipc.None, error) {
	if !m.Tally.Kill(name) {
		return ipc.None{}, fmt.Errorf("no decoy in use has the name or incident %q", name)
	}
	return ipc.None{}, nil
}

func (m *monitor) raiseAlert(_ ipc.Call, text string) (ipc.None, error) {
	m.Recorder.Alert(text)
	return ipc.None{}, nil
}

// rebuildDecoys also has the traps read again. It reports whether there are decoys to build.
func (m *monitor) rebuildDecoys(call ipc.Call, _ ipc.None) (bool, error) {
	if m.Plan.Mode != plan.Decoy {
		return false, nil
	}
	for _, target := range m.Targets {
		if err := target.Pool.Rebuild(call.Context); err != nil {
			return true, err
		}
	}
	return true, m.setTraps(call.Context, true)
}
