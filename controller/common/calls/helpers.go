// Package calls declares every call between the controller's processes, with the files that it takes.
package calls

import (
	"errors"
	"net/netip"
	"time"

	"kipper/controller/common/ipc"
	"kipper/controller/common/wire"
)

// The helpers' roles.
const (
	Redactor     = "redactor"
	Verifier     = "verifier"
	Relay        = "relay"
	Lender       = "lending"
	Traffic      = "traffic"
	FakeNetwork  = "fakenet"
	FileWatch    = "file-watch"
	ProgramWatch = "program-watch"
	VisitorFiles = "visitor-files"
	Admin        = "admin"
)

// The helpers' methods. A manifest holds the worker's keys. Findings go to the recorder, as lines of JSON.
const (
	// Files: a manifest, texts, honeytokens, the pages to clean in place, and a file for the erasures.
	Clean ipc.Method[ipc.None, Cleaned] = "clean"
	// Files: texts, erasures, a dump, the directory to fill, the cleaned pages, and any changes of the worker's.
	Redact ipc.Method[Redaction, Redacted] = "redact"
	// Files: texts, erasures, a difference, and a file for it once it is clean. It takes Cleaned.Canary.
	RedactDifference ipc.Method[[2]uint64, ipc.None] = "redact-difference"
	// Files: a manifest, and a file for the index of its keys.
	IndexKeys ipc.Method[ipc.None, ipc.None] = "index"
	// Files: that index, and a directory of images or a difference.
	Verify ipc.Method[ipc.None, Verification] = "verify"
	// Files: the decoy's memory. The result says whose request it holds, if that is somebody else's.
	JudgeMemory ipc.Method[Brief, string] = "judge"
	// Files: the client's socket, the decoy's, the tap, and Mirror's first two if the decoy has them.
	Carry ipc.Method[Relaying, Relayed] = "carry"
	// Files: a socket that brings Loans, the tap, the decoy's spawner and its runner, and Mirror's first two likewise.
	Lend ipc.Method[Lending, Relayed] = "lend"
	// Files: findings, a socket that brings Conversations, and a packet socket if there is one.
	FollowTraffic ipc.Method[Following, ipc.None] = "follow"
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
	// Files: a fanotify group on the writable layer, an eventfd that is set while it works, and the folder of marks.
	Mirror ipc.Method[ipc.None, ipc.None] = "mirror"
	// Files: a connection to the admin's socket.
	AnswerAdmin ipc.Method[ipc.None, ipc.None] = "answer"
)

// The names of the images that hold memory: CRIU's own, and that of a difference.
const PagesName, DifferenceName = "pages-1.img", "pages-difference.img"

// Cleaned is what became of a baseline. Bounds are the starts and ends of its pages' ranges.
type Cleaned struct {
	Bounds      []uint64
	Canary      [2]uint64
	Honeytokens []string
}

// Redaction is all that decides one set of images.
type Redaction struct {
	Baseline Cleaned
	Parked   *wire.Parked
	Policy   Policy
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

// Lending describes a decoy's lent requests. Patience is how long each may take.
type Lending struct {
	DisabledPatches []string
	Patience        time.Duration
	// A file that the decoy lacks has the other in its place.
	HasSpawner, HasRunner bool
}

// Loan is one of them, as a datagram of JSON with the worker's two files and any book of traps' answers.
// Client and Local are each a struct sockaddr.
type Loan struct {
	Client, Local        []byte
	TLS, Proxied, Edited bool
	Revisit, Server      string
	Source               netip.Addr
	// Trap and Place name the match that answers, or File the one that was written.
	Trap  string
	Place int
	File  []byte
}

// OwnFile stands in a Revisit, which says why a lease's source is back, in place of a honey-patch's id.
const OwnFile = "a file that it wrote"

// Unblockable ends the Revisit of a request that is not known to be the source's own doing.
const Unblockable = ", perhaps by a browser or a proxy"

// Following describes a visit's traffic. The ports are its first connection's, if that has moved.
type Following struct {
	ClientPort, ServerPort uint16
	IncidentBytes          int64
}

// Conversation is a datagram of JSON with a tap. A moved connection's also has its memory.
type Conversation struct {
	Brief
	Began   time.Time
	Revisit string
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
