// Package evidence is the forms in which what a visitor did is passed on and stored.
package evidence

import (
	"regexp"
	"time"
)

// Kind is what an event tells of.
type Kind string

// The kinds. docs/events.md describes them. The last three belong to no incident.
const (
	KindAttempt  Kind = "attempt"
	KindRequest  Kind = "request"
	KindResponse Kind = "response"
	KindExec     Kind = "exec"
	KindRead     Kind = "read"
	KindWrite    Kind = "write"
	KindDNS      Kind = "dns"
	KindConnect  Kind = "connect"
	KindSent     Kind = "sent"
	KindRevisit  Kind = "revisit"
	KindWithheld Kind = "withheld"
	KindTrapped  Kind = "trapped"
	KindReturned Kind = "returned"
	KindEnd      Kind = "end"
	// KindGiven is how a helper tells of a honeytoken. It is kept with the incident, and not as an event.
	KindGiven Kind = "given"

	KindAlert     Kind = "alert"
	KindDeletion  Kind = "deletion"
	KindHeartbeat Kind = "heartbeat"
)

// Event is one line of a timeline. All of its text is printable ASCII.
type Event struct {
	// Number rises with each event that is stored.
	Number   int64     `json:"number,omitempty"`
	Incident string    `json:"incident,omitempty"`
	Time     time.Time `json:"time"`
	Kind     Kind      `json:"kind"`
	// Severity is the incident's, as it was just after this event.
	Severity Severity `json:"severity"`
	// Escalates marks the event that turned a probe into an interaction.
	Escalates bool `json:"escalates,omitempty"`
	// Routine marks a read that a program makes by itself, to look up a user or a host.
	Routine bool   `json:"routine,omitempty"`
	Text    string `json:"text"`
	// Detail is the start of a request, a response or what was sent out.
	Detail      string   `json:"detail,omitempty"`
	Process     *Process `json:"process,omitempty"`
	File        *File    `json:"file,omitempty"`
	Destination string   `json:"destination,omitempty"`
	Transport   string   `json:"transport,omitempty"`
}

// Process is a process of a decoy's, with the host's numbers.
type Process struct {
	PID        int      `json:"pid"`
	Executable string   `json:"executable,omitempty"`
	Args       []string `json:"args,omitempty"`
	ParentPID  int      `json:"parent_pid,omitempty"`
	ParentName string   `json:"parent_name,omitempty"`
}

// File is a file of a decoy's.
type File struct {
	Path string `json:"path"`
	// Type is "file", "symlink" or "special". The rest is known only of what was written.
	Type   string `json:"type,omitempty"`
	Size   int64  `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Target string `json:"target,omitempty"`
	// Kept means that the store has its content.
	Kept bool `json:"kept,omitempty"`
}

// Source says what a Piece holds.
type Source string

// The sources.
const (
	FromClient Source = "client"
	FromDecoy  Source = "decoy"
	Packet     Source = "packet"
	Content    Source = "file"
)

// These find the first line of a request and of a response, wherever it stands.
var (
	RequestLine = regexp.MustCompile(`\b[A-Z-]{3,20} [^\r\n]+ HTTP/1\.[01]\r?\n`)
	StatusLine  = regexp.MustCompile(`HTTP/1\.[01] \d{3}[ \r\n]`)
)

// InFrames ends the name of a piece of HTTP/2.
const InFrames = "/h2"

// Piece is raw evidence: some of the conversation in plain text, an IP packet, or a file's content.
type Piece struct {
	Source Source
	Time   time.Time
	// Name is a content's SHA-256, or the number of a conversation's connection within its visit.
	Name string `json:",omitempty"`
	Data []byte
}

// Change is what is stored together, or not at all.
type Change struct {
	// Incident is added, or replaces the one with its ID. It is nil for events of no incident.
	Incident *Incident
	Events   []Event
	Pieces   []Piece
}

// Concluded is the change that tells of an attempt's outcome.
func Concluded(record Incident) Change {
	text := string(record.Outcome)
	if record.Reason != "" {
		text += ": " + record.Reason
	}
	return Change{Incident: &record, Events: []Event{{Time: record.Time, Kind: KindAttempt, Severity: record.Severity, Text: text}}}
}

// Ending is the last event of an incident whose decoy has ended.
func Ending(record Incident) Event {
	return Event{Time: record.Ended, Kind: KindEnd, Severity: record.Severity, Text: record.End}
}
