package calls

import (
	"encoding/json"
	"time"

	"kipper/controller/common/incident"
	"kipper/controller/common/ipc"
	"kipper/controller/common/problem"
)

// Recorder is the recorder's role.
const Recorder = "recorder"

// The recorder's methods.
const (
	// RecordAttempts returns once they are stored.
	RecordAttempts ipc.Method[Attempts, ipc.None] = "record-attempts"
	RecordAlert    ipc.Method[Alert, ipc.None]    = "record-alert"
	// RecordVisit returns once the visit's end is stored. Files: a socket for each of the streams below.
	RecordVisit ipc.Method[Visit, ipc.None] = "record-visit"
	// Report takes the monitor's problems, and raises an alert for each new one.
	Report     ipc.Method[problem.BySource, Recording] = "report"
	ReopenLogs ipc.Method[ipc.None, ipc.None]          = "reopen-logs"
	// Stop returns once all that was queued is written.
	Stop ipc.Method[ipc.None, ipc.None] = "stop"
)

// The streams of a visit. The first carries the monitor's Notes, and the others a helper's findings.
// The recorder writes one byte to the first when the visit becomes an interaction.
const (
	NoteStream = iota
	TrafficStream
	FileWatchStream
	ProgramStream
	LeftFileStream
	ContactStream
	StreamCount
)

// Attempts are incidents that have no visit, or none yet.
type Attempts struct {
	Incidents []Attempt
	// Again means that an earlier recorder may have stored some.
	Again bool
}

// Attempt is one of them.
type Attempt struct {
	incident.Attempt
	// Unsafe marks a failure of Kipper's own safety.
	Unsafe bool
	// A trapped request can have the ID of an incident that exists. Returned may be a honeytoken in it.
	Trapped  bool
	Returned string
}

// Visit is an incident whose connection has moved.
type Visit struct {
	Incident incident.Attempt
	// Again means that an earlier recorder may have stored a part.
	Again bool
}

// Alert is a failure of Kipper's own safety.
type Alert struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// Note is one thing that the monitor tells of a visit.
type Note struct {
	// Missing says what cannot be gathered, and why.
	Missing string  `json:",omitempty"`
	Ending  *Ending `json:",omitempty"`
}

// These begin the texts that say what is missing.
const (
	NoPrograms     = "the programs that were run: "
	NoFiles        = "honey files read, and files that were deleted again: "
	NoLeftFiles    = "the files that were left: "
	NoPackets      = "packets and connection attempts: "
	NoConversation = "the conversation: "
	NoMirror       = "requests for files that were written: "
	NoContacts     = "what was sent out: "
)

// Ending is how a visit ended.
type Ending struct {
	Relayed
	LostExecs int64
}

// Recording is the recorder's state.
type Recording struct {
	// Run counts the recorders before this one, and Lost the records that this one had no room for.
	Run  int
	Lost int64
	// Status is its part of the controller's, which the monitor passes on unread.
	Status json.RawMessage
}
