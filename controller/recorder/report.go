package recorder

import (
	"context"
	"encoding/json"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/ipc"
	"kipper/controller/common/problem"
	"kipper/controller/common/status"
	"kipper/controller/recorder/output"
	"kipper/controller/recorder/store"
)

// A heartbeat has to fit in one syslog message.
const maxProblemsInHeartbeat = 4

func (r *recorder) report(_ ipc.Call, monitors problem.BySource) (report calls.Recording, err error) {
	for source, problems := range monitors {
		r.board.Set(source, problems...)
	}
	r.board.Set("recorder", r.problems()...)
	shown := status.Recording{
		Problems: r.board.List(), Alerts: r.writer.Alerts(), Store: r.writer.Health(), Outputs: r.outputs.Status(),
		Console: r.console.Endpoint, Metrics: r.metricsPort.Endpoint,
	}
	report = calls.Recording{Run: r.run, Lost: r.writer.Lost()}
	usage, err := r.reader.Usage()
	if err != nil {
		shown.Store.Error = err.Error()
	}
	shown.Store.Incidents, shown.Store.Bytes = usage.Incidents, usage.Bytes
	report.Status, err = json.Marshal(shown)
	return report, err
}

func (r *recorder) problems() (problems []problem.Problem) {
	add := func(cause, cure string) {
		problems = append(problems, problem.Problem{Subject: "the store", Cause: cause, Cure: cure})
	}
	if cause := r.writer.Health().Error; cause != "" {
		add("it cannot be written: "+cause, "make room on the disk of state_dir, or check that disk")
	}
	if err := r.writer.Displaced(); err != nil {
		add(err.Error(), "make room for a copy; stopping the controller first loses all incidents")
	}
	for _, folder := range store.SetAside(r.Database) {
		add("one that was damaged, or not the controller's own, is set aside in "+folder,
			"read what is left with sqlite3's .recover, then move that folder away")
	}
	return problems
}

// tellOfLosses says what has gone from the state folder since the last controller ran.
func (r *recorder) tellOfLosses() {
	if r.Seed.HadSpare && r.records.IsNew {
		r.writer.Alert(r.Database + " was missing or empty, and a new store is started; earlier incidents are gone")
	}
	if !r.Seed.HadFile && !r.Seed.HadSpare && !r.records.IsNew {
		r.writer.Alert("the seed and its spare were missing from " + r.StateDir + ", so all honeytokens are new; export them again")
	}
}

func (r *recorder) status() (status.Status, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return status.Ask(ctx, r.monitor)
}

// health is the part of the status that a heartbeat carries.
func (r *recorder) health() output.Health {
	status, err := r.status()
	if err != nil {
		return output.Health{Problems: []string{"the monitor is still starting, or does not answer"}}
	}
	health := output.Health{Workers: status.Workers, LostRecords: status.LostIncidents}
	for _, each := range status.Problems[:min(len(status.Problems), maxProblemsInHeartbeat)] {
		if !each.Warning {
			health.Problems = append(health.Problems, each.String())
		}
	}
	note := func(subject, text string) {
		if text != "" {
			health.Problems = append(health.Problems, incident.Shorten(incident.Inert(subject+": "+text), 200))
		}
	}
	note("disarmed", status.Disarmed)
	// A failed write is among the problems already, and a failed read is not.
	if status.Store.Error != r.writer.Health().Error {
		note("store", status.Store.Error)
	}
	for _, pool := range status.Pools {
		health.WarmDecoys += pool.Warm
	}
	for _, each := range status.Outputs {
		if each.Error != "" {
			note(each.Name, "down")
		}
	}
	return health
}
