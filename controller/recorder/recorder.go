// Package recorder is the process that has the timelines, the store, the outputs, the console and the
// metrics. It has a user of its own, and sees none of the host's files.
package recorder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/ipc"
	"kipper/controller/common/jail"
	"kipper/controller/common/seccomp"
	"kipper/controller/common/status"
	"kipper/controller/recorder/console"
	"kipper/controller/recorder/metrics"
	"kipper/controller/recorder/output"
	"kipper/controller/recorder/settings"
	"kipper/controller/recorder/store"
	"kipper/controller/recorder/timeline"
)

// A disk that is full must not hold up a decoy's end. The visit then waits in the writer's queue.
const flushPatience = time.Second

// recorder's fields are set by SetUp, and those from records on by open. Each locks itself.
type recorder struct {
	settings.Settings
	monitor              ipc.Peer
	run                  int
	token                string
	console, metricsPort endpoint

	records, reader *store.Store
	writer          *store.Writer
	outputs         *output.Set
	metrics         *metrics.Metrics
	board           status.Board
	timelines       timeline.Open
	returns         returns
}

// SetUp does what needs root, gives that up, and returns the recorder's methods.
func SetUp(start jail.Start) (_ []ipc.Handler, err error) {
	r := &recorder{monitor: start.Monitor, run: start.EarlierRuns}
	if err := json.NewDecoder(os.Stdin).Decode(&r.Settings); err != nil {
		return nil, err
	}
	if r.Console.Listen != "" {
		if r.token, err = console.Token(r.StateDir); err != nil {
			r.console.Error = err.Error()
		} else {
			r.console = listen(r.Console, "/", true)
		}
	}
	r.metricsPort = listen(r.Metrics, "/metrics", false)
	root, err := leaveHost(start.UID)
	if err != nil {
		return nil, err
	}
	allowed := slices.Concat(seccomp.Files, seccomp.Ownership, seccomp.Database, seccomp.Accepting, seccomp.Connecting)
	if err := start.Enter(jail.Terms{SystemCalls: allowed, MemoryMB: 4096, Root: root}); err != nil {
		return nil, err
	}
	// Upgrading a large store takes long, and pings must be answered meanwhile.
	opened := sync.OnceValue(r.open)
	go func() {
		if err := opened(); err != nil {
			// By then the monitor has heard why, and it starts another.
			time.Sleep(5 * time.Second)
			os.Exit(1)
		}
	}()
	return []ipc.Handler{
		whenOpen(opened, calls.RecordAttempts, r.recordAttempts),
		whenOpen(opened, calls.RecordAlert, r.recordAlert),
		whenOpen(opened, calls.RecordVisit, r.recordVisit),
		whenOpen(opened, calls.Report, r.report),
		whenOpen(opened, calls.ReopenLogs, r.reopenLogs),
		whenOpen(opened, calls.Stop, r.stop),
	}, nil
}

// whenOpen has a method wait until the store is open.
func whenOpen[A, R any](opened func() error, method ipc.Method[A, R], run func(ipc.Call, A) (R, error)) ipc.Handler {
	return method.Handle(func(call ipc.Call, arguments A) (result R, err error) {
		if err := opened(); err != nil {
			return result, err
		}
		return run(call, arguments)
	})
}

func (r *recorder) open() (err error) {
	if err := r.mountStore(); err != nil {
		return err
	}
	if r.records, err = store.Own(r.Database); err != nil {
		return err
	}
	r.records.MakeFolder = r.mountStore
	if r.reader, err = r.records.Reader(); err != nil {
		return err
	}
	// A new output starts at the present, which is before what is said of the last run.
	if r.outputs, err = output.New(r.Outputs, output.Source{
		Node: r.Node, Events: r.reader, Cursors: r.records, Heartbeat: r.Heartbeat, Health: r.health,
		Changed: func() <-chan struct{} { return r.writer.Changed() }, OpenLog: r.openLog, ReadFile: r.readFile,
	}); err != nil {
		return err
	}
	quota := store.Quota{Incidents: int64(r.Evidence.Incidents), Bytes: int64(r.Evidence.TotalMB) << 20, Retention: r.Evidence.Retention.Duration}
	// For a later recorder, those that are open are the monitor's to go on with.
	if r.writer, err = store.NewWriter(r.records, quota); err == nil && r.run == 0 {
		err = r.writer.CloseInterrupted()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.Database, err)
	}
	r.board.Alert = r.writer.Alert
	r.timelines.Writer, r.timelines.Reader, r.timelines.Room = r.writer, r.reader, int64(r.Evidence.IncidentMB)<<20
	if r.run == 0 {
		r.tellOfLosses()
	}
	r.metrics = metrics.New(r.status)
	r.metricsPort.serve(r.metrics.Handler())
	r.console.serve(console.Handler(r.token, r.Node, r.reader, r.status))
	if len(r.Outputs) > 0 {
		r.copyNameFiles()
	}
	r.outputs.Start()
	return nil
}

func (r *recorder) recordAttempts(call ipc.Call, attempts calls.Attempts) (ipc.None, error) {
	for _, told := range attempts.Incidents {
		if told.Trapped {
			r.timelines.Add(told.Attempt, r.noteReturn(told))
			continue
		}
		attempt := evidence.Incident{Attempt: told.Attempt}
		// A hand-off also fails when it finds somebody else's request on the connection.
		attempt.Blockable = attempt.Blockable && attempt.Outcome != incident.Failed
		if told.Unsafe {
			attempt.Severity = evidence.Safety
		}
		if attempts.Again {
			if _, err := r.reader.Get(attempt.ID); err == nil {
				continue
			}
		}
		if attempt.Outcome == incident.Pending {
			r.writer.Add(evidence.Change{Incident: &attempt})
		} else {
			r.writer.Add(evidence.Concluded(attempt))
		}
	}
	r.timelines.Flush(func() { r.writer.Flush(call.Context) })
	return ipc.None{}, nil
}

func (r *recorder) recordAlert(_ ipc.Call, alert calls.Alert) (ipc.None, error) {
	r.writer.AddAlert(alert)
	return ipc.None{}, nil
}

func (r *recorder) recordVisit(call ipc.Call, visit calls.Visit) (ipc.None, error) {
	if !visit.Again {
		r.metrics.Time(evidence.Incident{Attempt: visit.Incident})
	}
	if err := r.timelines.Record(call.Context, visit, call.Files); err != nil {
		return ipc.None{}, err
	}
	ctx, cancel := context.WithTimeout(call.Context, flushPatience)
	defer cancel()
	r.timelines.Flush(func() { r.writer.Flush(ctx) })
	return ipc.None{}, nil
}

func (r *recorder) reopenLogs(ipc.Call, ipc.None) (ipc.None, error) {
	r.outputs.ReopenLogs()
	return ipc.None{}, nil
}

func (r *recorder) stop(ipc.Call, ipc.None) (ipc.None, error) {
	r.writer.Close()
	r.outputs.Close()
	return ipc.None{}, errors.Join(r.reader.Close(), r.records.Close())
}
