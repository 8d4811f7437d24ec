package admin

import (
	"os"

	"kipper/controller/common/incident"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff"
	"kipper/controller/monitor/problem"
	"kipper/controller/recorder/output"
	"kipper/controller/recorder/store"
)

// A heartbeat has to fit in one syslog message.
const maxProblemsInHeartbeat = 4

// Status is a running controller's state.
type Status struct {
	PID  int    `json:"pid"`
	Node string `json:"node"`
	Mode string `json:"mode"`
	// Disarmed is why hand-offs are stopped, if they are.
	Disarmed      string           `json:"disarmed,omitempty"`
	Workers       int              `json:"workers"`
	Pools         []decoy.Status   `json:"pools"`
	Decoys        []handoff.Active `json:"decoys"`
	Counts        []handoff.Count  `json:"counts"`
	LostIncidents int64            `json:"lost_incidents"`
	Alerts        []store.Alert    `json:"alerts"`
	Store         Store            `json:"store"`
	// Problems last until they are cured.
	Problems []problem.Problem `json:"problems"`
	// Missing is the evidence that this host cannot gather.
	Missing []string        `json:"missing,omitempty"`
	Outputs []output.Status `json:"outputs"`
	Console Endpoint        `json:"console,omitzero"`
	Metrics Endpoint        `json:"metrics,omitzero"`
}

// Store is what the store holds, and how recording goes.
type Store struct {
	store.Usage
	store.Health
}

// Endpoint is where something is served, and why that is not where it should be.
type Endpoint struct {
	URL   string `json:"url,omitempty"`
	Error string `json:"error,omitempty"`
}

// Controller is the parts of a running controller that report or take orders.
type Controller struct {
	*handoff.Service
	Node             string
	Store            *store.Store
	Outputs          *output.Set
	Console, Metrics Endpoint
}

// Status asks each part.
func (c *Controller) Status() Status {
	status := Status{
		PID: os.Getpid(), Node: c.Node, Mode: c.Config.Mode, Disarmed: incident.Inert(c.Alarm.Reason()), Workers: c.Workers(),
		Pools: []decoy.Status{}, Decoys: c.Tally.Active(), Counts: c.Tally.Counts(),
		LostIncidents: c.Recorder.Lost(), Alerts: c.Recorder.Alerts(), Store: Store{Health: c.Recorder.Health()},
		Problems: c.Problems.List(), Missing: c.Gatherer.Missing(), Outputs: c.Outputs.Status(), Console: c.Console, Metrics: c.Metrics,
	}
	var err error
	if status.Store.Usage, err = c.Store.Usage(); err != nil {
		status.Store.Error = err.Error()
	}
	for _, target := range c.Targets {
		if target.Pool != nil {
			status.Pools = append(status.Pools, target.Pool.Status())
		}
	}
	return status
}

// Health is the part of the status that a heartbeat carries.
func (c *Controller) Health() output.Health {
	status := c.Status()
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
	if status.Store.Error != c.Recorder.Health().Error {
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
