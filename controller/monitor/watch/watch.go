// Package watch attaches the watches to a decoy, all of them from outside. Helpers read what they
// see, and tell the recorder.
package watch

import (
	"context"
	"log/slog"
	"os"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/record"
)

// Watcher is what the watches of all decoys share. The host may lack some.
type Watcher struct {
	plan     *plan.Plan
	recorder *record.Recorder
	helpers  Helpers
	// ready is closed once the fields below are set. Loading the tracer takes longer than the rest of the start.
	ready chan struct{}
	// tracer holds the eBPF program in place. It shows the cgroups in watched.
	tracer    []*os.File
	watched   *ebpf.Map
	tracerErr error
	missing   []string
}

// Helpers read what visitors send and do. The Watcher starts and closes the last. The first is nil unless lending is on.
type Helpers struct{ Lender, Relay, Traffic, FileWatch, ProgramWatch *child.Child }

// Start starts a Watcher.
func Start(planned *plan.Plan, recorder *record.Recorder, helpers Helpers) *Watcher {
	w := &Watcher{plan: planned, recorder: recorder, helpers: helpers, ready: make(chan struct{})}
	go func() {
		defer close(w.ready)
		if w.tracerErr = w.loadTracer(); w.tracerErr != nil {
			w.missing = append(w.missing, calls.NoPrograms+incident.Inert(w.tracerErr.Error()))
		}
		if _, err := child.RunTask(context.Background(), calls.TryFileWatch, helpers.FileWatch.UID); err != nil {
			w.missing = append(w.missing, calls.NoFiles+err.Error())
		}
		for _, missing := range w.missing {
			slog.Warn("incidents will lack some evidence", "missing", missing)
		}
	}()
	return w
}

// loadTracer keeps the map of cgroups for the monitor, so that the helper cannot watch any other process.
func (w *Watcher) loadTracer() (err error) {
	if _, w.tracer, err = child.FetchFromTask(context.Background(), calls.LoadTracer, w.plan.Decoys.Max); err != nil {
		return err
	}
	descriptor, err := unix.FcntlInt(w.tracer[1].Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if w.watched, err = ebpf.NewMapFromFD(descriptor); err != nil {
		return err
	}
	w.helpers.ProgramWatch.File = w.tracer[2]
	// If this fails, its first call says why.
	_, _ = w.helpers.ProgramWatch.Start()
	return nil
}

// Missing says what this host cannot gather, and why.
func (w *Watcher) Missing() []string {
	<-w.ready
	return w.missing
}

// Close ends it. No Visit may be open.
func (w *Watcher) Close() {
	<-w.ready
	w.helpers.ProgramWatch.Close()
	w.watched.Close()
	linux.CloseAll(w.tracer...)
}

func (w *Watcher) brief(ask *wire.Ask) calls.Brief {
	brief := calls.Brief{Line: ask.Request, Secrets: ask.Secrets, Browsers: w.plan.Admission.MovesBrowsers}
	if ask.Tls && ask.Secrets == nil {
		brief.Secrets = &wire.TrafficSecrets{}
	}
	return brief
}
