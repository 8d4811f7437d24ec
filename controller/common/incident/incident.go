// Package incident is the record of one attempt on a honey-patch.
package incident

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
	"time"
)

// Outcome is what became of an attempt.
type Outcome string

// The outcomes. In all but Decoy and Failed, the client got the ordinary fixed answer.
const (
	// Decoy means that the connection went on in a decoy.
	Decoy Outcome = "decoy"
	// Observed means that policy keeps such connections in production.
	Observed Outcome = "observed"
	// Refused means that it could not be moved just then.
	Refused Outcome = "refused"
	// Failed means that the hand-off broke off, and the connection was closed.
	Failed Outcome = "failed"
	// Pending is never listed. It becomes Failed if the controller dies first.
	Pending Outcome = "pending"
)

// Incident is one attempt. docs/incidents.md describes its fields.
type Incident struct {
	ID            string    `json:"id"`
	Time          time.Time `json:"time"`
	Server        string    `json:"server"`
	Patch         string    `json:"patch"`
	SourceIP      string    `json:"source_ip"`
	SourcePort    uint16    `json:"source_port"`
	ClaimedIP     string    `json:"claimed_ip,omitempty"`
	BalancerIP    string    `json:"balancer_ip,omitempty"`
	DestinationIP string    `json:"destination_ip"`
	DestPort      uint16    `json:"destination_port"`
	TLS           bool      `json:"tls"`
	Site          string    `json:"site"`
	Request       string    `json:"request"`
	Outcome       Outcome   `json:"outcome"`
	Reason        string    `json:"reason,omitempty"`

	Severity Severity `json:"severity"`
	// Test marks the admin's own probes, and Held what must not be deleted.
	Test bool `json:"test,omitempty"`
	Held bool `json:"held,omitempty"`

	Decoy     string  `json:"decoy,omitempty"`
	Stages    []Stage `json:"stages,omitempty"`
	HandoffMS float64 `json:"handoff_ms,omitempty"`

	// Honeytokens are the false credentials that the decoy's memory held.
	Honeytokens []string `json:"honeytokens,omitempty"`

	Ended           time.Time `json:"ended,omitzero"`
	End             string    `json:"end,omitempty"`
	BytesFromClient int64     `json:"bytes_from_client,omitempty"`
	BytesToClient   int64     `json:"bytes_to_client,omitempty"`
	Contacts        []Contact `json:"contacts,omitempty"`
	MoreContacts    int       `json:"more_contacts,omitempty"`

	// Commands are the first programs that were run.
	Commands   []string `json:"commands,omitempty"`
	LostEvents int64    `json:"lost_events,omitempty"`
	LostBytes  int64    `json:"lost_bytes,omitempty"`
	// Missing says which kinds of evidence could not be gathered, and why.
	Missing []string `json:"missing,omitempty"`
}

// Live reports whether it is being moved, or is in its decoy.
func (i Incident) Live() bool { return i.Outcome == Pending || (i.Outcome == Decoy && i.End == "") }

// IsHTTP2 reports whether the triggering request came in frames.
func (i Incident) IsHTTP2() bool { return strings.HasSuffix(i.Request, " HTTP/2.0") }

// Contact is an attempt of a decoy's to reach the world outside.
type Contact struct {
	Time time.Time `json:"time"`
	// Kind is "dns" or "tcp".
	Kind        string `json:"kind"`
	Destination string `json:"destination"`
	// Sent is the name that was looked up, or the connection's first bytes.
	Sent string `json:"sent"`
}

// Stage is how long one stage of a hand-off took.
type Stage struct {
	Name string  `json:"name"`
	MS   float64 `json:"ms"`
}

// Milliseconds converts a duration for an incident.
func Milliseconds(duration time.Duration) float64 { return float64(duration.Microseconds()) / 1000 }

// NewID makes an identifier that starts with the time.
func NewID(now time.Time) string {
	var random [5]byte
	_, _ = rand.Read(random[:])
	return now.UTC().Format("20060102-150405-") + hex.EncodeToString(random[:])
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
