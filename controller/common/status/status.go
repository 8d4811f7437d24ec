// Package status puts the monitor's and the recorder's parts of the controller's state together.
package status

import (
	"context"
	"encoding/json"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
)

// Status is a running controller's state.
type Status struct {
	calls.State
	Recording
	Attempts []calls.AttemptCount `json:"-"`
}

// Recording is the recorder's part.
type Recording struct {
	Alerts  []calls.Alert `json:"alerts"`
	Store   Store         `json:"store"`
	Outputs []Output      `json:"outputs"`
	Console Endpoint      `json:"console,omitzero"`
	Metrics Endpoint      `json:"metrics,omitzero"`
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
	Behind   int64  `json:"behind"`
	Sent     int64  `json:"sent"`
	Failures int64  `json:"failures"`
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
	status := Status{State: told.State, Attempts: told.Attempts}
	var recording *Recording
	if json.Unmarshal(told.Recording, &recording) != nil || recording == nil {
		const silent = "the recorder does not answer"
		recording = &Recording{Alerts: []calls.Alert{}, Outputs: []Output{}, Store: Store{Error: silent}}
	}
	status.Recording = *recording
	return status, err
}
