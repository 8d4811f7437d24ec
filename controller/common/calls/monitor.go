package calls

import (
	"encoding/json"
	"net/netip"
	"time"

	"kipper/controller/common/incident"
	"kipper/controller/common/ipc"
	"kipper/controller/common/problem"
)

// The monitor's methods. monitor/requests.go says who may call each.
const (
	AskStatus     ipc.Method[ipc.None, Status]         = "status"
	KillDecoy     ipc.Method[string, ipc.None]         = "kill-decoy"
	Rearm         ipc.Method[ipc.None, ipc.None]       = "rearm"
	ExpectTest    ipc.Method[netip.AddrPort, ipc.None] = "expect-test"
	RaiseAlert    ipc.Method[string, ipc.None]         = "raise-alert"
	RebuildDecoys ipc.Method[ipc.None, bool]           = "rebuild-decoys"
	GiveStore     ipc.Method[ipc.None, ipc.None]       = "give-store"
	// Files: a socket, on which the opened file comes back.
	OpenLog, OpenReadable ipc.Method[string, ipc.None] = "open-log", "open-readable"
)

// Status is all that the monitor can say of itself and of the recorder.
type Status struct {
	State    State
	Attempts []AttemptCount
	// Recording is null while the recorder does not answer.
	Recording json.RawMessage
}

// State is the monitor's part of `kipper status --json`.
type State struct {
	PID  int    `json:"pid"`
	Node string `json:"node"`
	Mode string `json:"mode"`
	// Disarmed is why hand-offs are stopped, if they are.
	Disarmed      string   `json:"disarmed,omitempty"`
	Workers       int      `json:"workers"`
	Pools         []Pool   `json:"pools"`
	Decoys        []Active `json:"decoys"`
	Counts        []Count  `json:"counts"`
	LostIncidents int64    `json:"lost_incidents"`
	// Problems last until they are cured.
	Problems []problem.Problem `json:"problems"`
	// Missing is the evidence that this host cannot gather.
	Missing []string `json:"missing,omitempty"`
}

// Pool is the health of one server's decoys.
type Pool struct {
	Server string `json:"server"`
	// Warm counts the decoys that have the newest worker's libraries.
	Warm  int    `json:"warm"`
	InUse int    `json:"in_use"`
	Error string `json:"error,omitempty"`
	// Snapshot is when that of new decoys was taken.
	Snapshot time.Time `json:"snapshot,omitzero"`
}

// Active is a decoy that has an attacker in it.
type Active struct {
	incident.Incident
	// PID is the restored process, as the host numbers it.
	PID int `json:"pid"`
}

// Count is how many attempts since the controller started had one outcome for one reason.
type Count struct {
	Outcome incident.Outcome `json:"outcome"`
	Reason  string           `json:"reason,omitempty"`
	Count   int64            `json:"count"`
}

// AttemptCount is the same for the metrics, which have other labels.
type AttemptCount struct {
	Server, Patch string
	Outcome       incident.Outcome
	Test          bool
	Count         int64
}
