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
	// Each gives the opened file.
	OpenLog, OpenReadable ipc.Method[string, ipc.None] = "open-log", "open-readable"
)

// Status is all that the monitor can say of itself and of the recorder. Package status arranges it.
type Status struct {
	State    State
	Active   []Active
	Counts   []Count
	Problems problem.BySource
	// Recording is null while the recorder does not answer.
	Recording json.RawMessage
}

// State is the part of `kipper status --json` that the monitor gives as it is shown.
type State struct {
	PID  int    `json:"pid"`
	Node string `json:"node"`
	Mode string `json:"mode"`
	// Disarmed is why hand-offs are stopped, if they are.
	Disarmed      string `json:"disarmed,omitempty"`
	Workers       int    `json:"workers"`
	Pools         []Pool `json:"pools"`
	LostIncidents int64  `json:"lost_incidents"`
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
	incident.Attempt
	// PID is the restored process, or the container's init once that has ended, as the host numbers it.
	PID int
}

// Count is how many attempts of one kind there have been since the controller started.
type Count struct {
	Server, Patch, Reason string
	Outcome               incident.Outcome
	Test                  bool
	Count                 int64
}
