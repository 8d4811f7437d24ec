// Package incident is what the monitor knows of an incident. Package evidence has the rest.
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
	// Decoy means that the connection went on in a decoy, or its request was lent to one.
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

// The ways into a decoy: a difference is applied to a template, CRIU moves the process, or one request is replayed.
const Prepared, Checkpoint, Lent = "prepared", "checkpoint", "lent"

// Attempt is a request that met a honey-patch. It begins an evidence.Incident.
type Attempt struct {
	ID            string    `json:"id"`
	Time          time.Time `json:"time"`
	Server        string    `json:"server"`
	Patch         string    `json:"patch"`
	SourceIP      string    `json:"source_ip"`
	SourcePort    uint16    `json:"source_port"`
	ClaimedIP     string    `json:"claimed_ip,omitempty"`
	ProxyIP       string    `json:"proxy_ip,omitempty"`
	BalancerIP    string    `json:"balancer_ip,omitempty"`
	DestinationIP string    `json:"destination_ip"`
	DestPort      uint16    `json:"destination_port"`
	TLS           bool      `json:"tls"`
	Site          string    `json:"site"`
	Request       string    `json:"request"`
	Outcome       Outcome   `json:"outcome"`
	Reason        string    `json:"reason,omitempty"`

	// Test marks the admin's own probes.
	Test bool `json:"test,omitempty"`
	// Blockable means that banning the source would hit nobody innocent.
	Blockable bool `json:"blockable,omitempty"`

	Decoy     string  `json:"decoy,omitempty"`
	Method    string  `json:"method,omitempty"`
	Stages    []Stage `json:"stages,omitempty"`
	HandoffMS float64 `json:"handoff_ms,omitempty"`

	// Honeytokens are the false credentials that the decoy's memory held.
	Honeytokens []string `json:"honeytokens,omitempty"`
}

// IsHTTP2 reports whether the triggering request reached its decoy in frames.
func (a Attempt) IsHTTP2() bool { return a.Method != Lent && strings.HasSuffix(a.Request, " HTTP/2.0") }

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
