// Package watch attaches the watches to a decoy, all of them from outside. Helpers read what they
// see, and tell the recorder.
package watch

import (
	"log/slog"
	"sync"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/record"
	"kipper/controller/monitor/watch/trace"
)

// Watcher is what the watches of all decoys share. The host may lack some.
type Watcher struct {
	plan     *plan.Plan
	recorder *record.Recorder
	helpers  Helpers
	filesErr error
	// tracer waits until the program is loaded, which takes longer than the rest of the start.
	tracer func() (*trace.Tracer, error)
}

// Helpers read what visitors send and do.
type Helpers struct{ Relay, Traffic, FileWatch *child.Child }

// Start starts a Watcher.
func Start(planned *plan.Plan, recorder *record.Recorder, helpers Helpers) *Watcher {
	trial, err := decoy.NewFileWatch(helpers.FileWatch.UID)
	go trial.Close()
	watcher := &Watcher{planned, recorder, helpers, err, sync.OnceValues(func() (*trace.Tracer, error) { return trace.Start(planned.Decoys.Max) })}
	go func() {
		for _, missing := range watcher.Missing() {
			slog.Warn("incidents will lack some evidence", "missing", missing)
		}
	}()
	return watcher
}

// Missing says what this host cannot gather, and why.
func (w *Watcher) Missing() (missing []string) {
	if _, err := w.tracer(); err != nil {
		missing = append(missing, calls.NoPrograms+incident.Inert(err.Error()))
	}
	if w.filesErr != nil {
		missing = append(missing, calls.NoFiles+w.filesErr.Error())
	}
	return missing
}

// Close ends it. No Visit may be open.
func (w *Watcher) Close() {
	if tracer, err := w.tracer(); err == nil {
		tracer.Close()
	}
}

func (w *Watcher) brief(ask *wire.Ask) calls.Brief {
	brief := calls.Brief{Line: ask.Request, Secrets: ask.Secrets, Browsers: w.plan.Admission.Browsers == plan.Decoy}
	if ask.Tls && ask.Secrets == nil {
		brief.Secrets = &wire.TrafficSecrets{}
	}
	return brief
}
