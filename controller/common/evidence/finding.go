package evidence

import (
	"encoding/json"
	"io"
	"sync"
	"time"
)

// An incident's quota is split, in sixteenths, so that a flood of one thing cannot hide another.
var shares = map[string]int64{
	string(Content): 7, string(FromClient): 2, string(FromDecoy): 2, string(Packet): 2,
	"details": 1, "programs": 1, "other events": 1,
}

// Share is how much of an incident's bytes a Source, or a kind of event, may have.
func Share[Name ~string](incidentBytes int64, name Name) int64 {
	return incidentBytes * shares[string(name)] / 16
}

// Finding is one thing that a helper has found. A helper reads hostile bytes, so check it.
type Finding struct {
	Event      *Event   `json:",omitempty"`
	Piece      *Piece   `json:",omitempty"`
	Exec       *Exec    `json:",omitempty"`
	Contact    *Contact `json:",omitempty"`
	Missing    string   `json:",omitempty"`
	LostEvents int64    `json:",omitempty"`
	LostBytes  int64    `json:",omitempty"`
	// Finished is the last. A stream without it was cut short.
	Finished bool `json:",omitempty"`
}

// Exec is the start of a program, with its bytes as the kernel had them.
type Exec struct {
	Time                   time.Time
	PID, ParentPID         int
	ParentName, Executable []byte
	// Arguments are each ended by a NUL, unless they were cut short.
	Arguments []byte
	// LostBytes is how much of the arguments did not fit.
	LostBytes int64
}

// Findings is a helper's stream to the recorder. Any goroutine may use it.
type Findings struct {
	mutex   sync.Mutex
	encoder *json.Encoder
}

// NewFindings makes one.
func NewFindings(stream io.Writer) *Findings { return &Findings{encoder: json.NewEncoder(stream)} }

// Report has nobody to tell if it fails: the recorder notices that the stream is cut short.
func (f *Findings) Report(finding Finding) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	_ = f.encoder.Encode(finding)
}
