// Package calls declares every call between the controller's processes, with the files that it takes.
package calls

import (
	"encoding/json"
	"errors"
	"time"

	"kipper/controller/common/ipc"
	"kipper/controller/common/wire"
)

// The helpers' roles.
const (
	Redactor     = "redactor"
	Verifier     = "verifier"
	Relay        = "relay"
	Traffic      = "traffic"
	FakeNetwork  = "fakenet"
	FileWatch    = "file-watch"
	ProgramWatch = "program-watch"
	VisitorFiles = "visitor-files"
	Admin        = "admin"
)

// The helpers' methods. A manifest holds the worker's keys. A cue is a socket on which a directory
// of images comes later. Findings go to the recorder, as lines of JSON.
const (
	// Files: a manifest.
	Describe ipc.Method[ipc.None, Description] = "describe"
	// Files: a manifest, a stream of its pages, a sibling's pages, and a file for the pages that differ.
	// It takes the sibling's Cleaned.Baseline, and returns where the pages belong.
	Compare ipc.Method[json.RawMessage, json.RawMessage] = "compare"
	// Files: a manifest, texts, honeytokens, and the pages to clean in place. It takes Compare's result, or null.
	Clean ipc.Method[json.RawMessage, Cleaned] = "clean"
	// Files: a cue, the directory to fill, the cleaned pages, texts, and any sibling's pages.
	Redact ipc.Method[Redaction, Redacted] = "redact"
	// Files: a cue and a manifest.
	Verify ipc.Method[ipc.None, Verification] = "verify"
	// Files: the decoy's memory. The result says whose request it holds, if that is somebody else's.
	JudgeMemory ipc.Method[Brief, string] = "judge"
	// Files: the client's socket, the decoy's, and the tap.
	Carry ipc.Method[Relaying, Relayed] = "carry"
	// Files: findings, the tap, the decoy's memory, and a packet socket if there is one.
	FollowTraffic ipc.Method[Conversation, ipc.None] = "follow"
	// Files: findings, the folder of pages, the layer's stand-ins, and a listener for each.
	AnswerDecoy ipc.Method[ipc.None, ipc.None] = "answer"
	// Files: findings, a fanotify group, and the layer's listing.
	WatchFiles ipc.Method[Watching, ipc.None] = "watch"
	// Files: findings. The argument is the decoy's cgroup.
	WatchPrograms ipc.Method[uint64, ipc.None] = "watch"
	// Files: an archive. The argument lists the paths to leave alone.
	Unpack ipc.Method[[]string, ipc.None] = "unpack"
	// Files: findings, the archive to write, and any earlier one. The result says whether they differ.
	Collect ipc.Method[Collection, bool] = "collect"
	// Files: a connection to the admin's socket.
	AnswerAdmin ipc.Method[ipc.None, ipc.None] = "answer"
)

// Description is the part of a manifest that is no secret.
type Description struct {
	FileStarts []uint64
	// Environment is a digest.
	Environment string
}

// Cleaned is what became of a baseline.
type Cleaned struct {
	// Baseline is for the redactor alone to read.
	Baseline    json.RawMessage
	Honeytokens []string
}

// Redaction is all that decides one decoy's images.
type Redaction struct {
	Baseline    json.RawMessage
	Keep        []uint64
	WordAddress uint64
	Policy      Policy
}

// Policy is what the restored process may be. See redaction.Policy.
type Policy struct {
	UID, GID uint32
	Files    map[string]string
	Limits   [][2]uint64
	Seccomp  []byte
}

// Redacted tells the restorer which socket to replace with the monitor's.
type Redacted struct{ ChannelInode uint32 }

// Verification is how much of each image was searched, and where a key is if one was found.
type Verification struct {
	Scanned     map[string]int64
	File        string
	Key, Offset int
}

// Brief is what a helper must know to read a connection.
type Brief struct {
	// Line is the triggering request's first line.
	Line []byte
	// Secrets is nil without TLS.
	Secrets *wire.TrafficSecrets
	// Browsers means that a browser's headers stop nothing.
	Browsers bool
}

// Why a connection is kept from a decoy.
var (
	ErrSomebodyElse = errors.New("somebody else may be on the connection")
	ErrUnfollowed   = errors.New("the client's requests cannot be followed")
)

// Relaying describes a connection to carry.
type Relaying struct {
	Brief
	Idle time.Duration
}

// Relayed is what happened on it.
type Relayed struct {
	FromClient, ToClient int64
	End                  string
}

// Conversation describes a visit's connection.
type Conversation struct {
	Brief
	Began                  time.Time
	ClientPort, ServerPort uint16
	IncidentBytes          int64
}

// Watching describes the watch on a decoy's files.
type Watching struct {
	// MonitorPID is passed over, as the monitor closes files that it has put there.
	MonitorPID    int
	IncidentBytes int64
}

// Collection says what to take from a decoy whose processes have ended.
type Collection struct {
	// Since is when the visitor came. What changed before is Kipper's own work.
	Since                       time.Time
	IncidentBytes, ArchiveBytes int64
}
