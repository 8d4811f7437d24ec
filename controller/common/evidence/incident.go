package evidence

import (
	"time"

	"kipper/controller/common/incident"
)

// Incident is an attempt with what came of it. docs/incidents.md describes its fields.
type Incident struct {
	incident.Attempt

	Severity Severity `json:"severity"`
	// Held marks what must not be deleted.
	Held bool `json:"held,omitempty"`

	Ended           time.Time `json:"ended,omitzero"`
	End             string    `json:"end,omitempty"`
	BytesFromClient int64     `json:"bytes_from_client,omitempty"`
	BytesToClient   int64     `json:"bytes_to_client,omitempty"`
	Contacts        []Contact `json:"contacts,omitempty"`
	MoreContacts    int       `json:"more_contacts,omitempty"`

	// MoreAttempts counts the source's later trapped requests that got production's answer.
	MoreAttempts int64 `json:"more_attempts,omitempty"`

	// Commands are the first programs that were run.
	Commands   []string `json:"commands,omitempty"`
	LostEvents int64    `json:"lost_events,omitempty"`
	LostBytes  int64    `json:"lost_bytes,omitempty"`
	// Missing says which kinds of evidence could not be gathered, and why.
	Missing []string `json:"missing,omitempty"`
}

// Live reports whether it is being moved, or is in its decoy.
func (i Incident) Live() bool {
	return i.Outcome == incident.Pending || (i.Outcome == incident.Decoy && i.End == "")
}

// Contact is an attempt of a decoy's to reach the world outside.
type Contact struct {
	Time time.Time `json:"time"`
	// Kind is "dns" or "tcp".
	Kind        string `json:"kind"`
	Destination string `json:"destination"`
	// Sent is the name that was looked up, or the connection's first bytes.
	Sent string `json:"sent"`
}

// Grade is the severity, with the marks that qualify it.
func (i Incident) Grade() string {
	grade := i.Severity.String()
	if i.Test {
		grade += ",test"
	}
	if i.Held {
		grade += ",held"
	}
	return grade
}
