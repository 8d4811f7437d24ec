// Package status puts the monitor's and the recorder's parts of the controller's state together.
package status

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/ipc"
	"kipper/controller/common/problem"
)

// Status is a running controller's state.
type Status struct {
	calls.State
	Recording
	// Decoys are those in use, from the oldest on.
	Decoys []Active `json:"decoys"`
	Counts []Count  `json:"counts"`
	// Attempts are the counts for the metrics, which have other labels. They have no Reason.
	Attempts []calls.Count `json:"-"`
}

// Active is a decoy that has an attacker in it.
type Active struct {
	evidence.Incident
	// PID is the restored process, as the host numbers it.
	PID int `json:"pid"`
}

// Count is how many attempts since the controller started had one outcome for one reason.
type Count struct {
	Outcome incident.Outcome `json:"outcome"`
	Reason  string           `json:"reason,omitempty"`
	Count   int64            `json:"count"`
}

// Recording is the recorder's part.
type Recording struct {
	// Problems last until they are cured.
	Problems []problem.Problem `json:"problems"`
	Alerts   []calls.Alert     `json:"alerts"`
	Store    Store             `json:"store"`
	Outputs  []Output          `json:"outputs"`
	Console  Endpoint          `json:"console,omitzero"`
	Metrics  Endpoint          `json:"metrics,omitzero"`
}

// Store is what the store holds, and how recording has gone since the recorder started.
type Store struct {
	Incidents int64 `json:"incidents"`
	Bytes     int64 `json:"bytes"`
	// Deleted counts incidents, and LostEvents the evidence that incidents lack.
	Deleted    int64 `json:"deleted"`
	LostEvents int64 `json:"lost_events"`
	// Error is why the store cannot be used just now.
	Error string `json:"error,omitempty"`
}

// Output is how one output is doing.
type Output struct {
	// Name is its type and target, without a webhook's path.
	Name string `json:"name"`
	// Behind counts the stored events that it has yet to look at.
	Behind   int64 `json:"behind"`
	Sent     int64 `json:"sent"`
	Failures int64 `json:"failures"`
	// Rejected counts those of the sent events that the other end will never take.
	Rejected int64  `json:"rejected,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Endpoint is where something is served, and why that is not where it should be.
type Endpoint struct {
	URL   string `json:"url,omitempty"`
	Error string `json:"error,omitempty"`
}

// Ask asks the monitor.
func Ask(ctx context.Context, monitor ipc.Peer) (Status, error) {
	told, err := calls.AskStatus.Call(ctx, monitor, ipc.None{})
	return arrange(told), err
}

func arrange(told calls.Status) Status {
	status := Status{State: told.State, Recording: recordingOf(told), Decoys: []Active{}, Counts: []Count{}}
	for _, each := range told.Active {
		status.Decoys = append(status.Decoys, Active{evidence.Incident{Attempt: each.Attempt}, each.PID})
	}
	slices.SortFunc(status.Decoys, func(a, b Active) int { return a.Time.Compare(b.Time) })
	for _, each := range sum(told.Counts, func(c calls.Count) calls.Count { return calls.Count{Outcome: c.Outcome, Reason: c.Reason} }) {
		status.Counts = append(status.Counts, Count{each.Outcome, each.Reason, each.Count})
	}
	// A caller that was turned away has no server, and made no attempt that is known.
	attempts := slices.DeleteFunc(told.Counts, func(c calls.Count) bool { return c.Server == "" })
	status.Attempts = sum(attempts, func(c calls.Count) calls.Count {
		return calls.Count{Server: c.Server, Patch: c.Patch, Outcome: c.Outcome, Test: c.Test}
	})
	return status
}

// sum adds up the counts of each kind, and sorts them by outcome and reason.
func sum(counts []calls.Count, kindOf func(calls.Count) calls.Count) (sums []calls.Count) {
	byKind := map[calls.Count]int64{}
	for _, each := range counts {
		byKind[kindOf(each)] += each.Count
	}
	for kind, count := range byKind {
		kind.Count = count
		sums = append(sums, kind)
	}
	slices.SortFunc(sums, func(a, b calls.Count) int {
		return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.Reason, b.Reason))
	})
	return sums
}

// recordingOf lists the monitor's problems itself while the recorder does not.
func recordingOf(told calls.Status) Recording {
	var recording *Recording
	if json.Unmarshal(told.Recording, &recording) == nil && recording != nil {
		return *recording
	}
	var board Board
	for source, problems := range told.Problems {
		board.Set(source, problems...)
	}
	const silent = "the recorder does not answer"
	board.Set("recorder", problem.Problem{Subject: "recording", Cause: silent, Cure: "wait 10 seconds for another; the log says why one fails"})
	return Recording{Problems: board.List(), Alerts: []calls.Alert{}, Outputs: []Output{}, Store: Store{Error: silent}}
}
