package calls

import (
	"io/fs"
	"os"
	"time"

	"kipper/controller/common/wire"

	"kipper/controller/common/ipc"
	"kipper/controller/common/plan"
	"kipper/controller/common/problem"
	"kipper/controller/common/stamp"
)

// The tasks. Each runs as root, in a process that ends with it.
const (
	// LoadSettings checks the file at a path, and returns the settings in effect as TOML.
	LoadSettings ipc.Method[string, []byte] = "load-settings"
	// Claim takes the state folder and a block of ids, and gives their locks. Release gives the block up.
	Claim   ipc.Method[Claiming, plan.Plan] = "claim"
	Release ipc.Method[int, ipc.None]       = "release"
	// Listen gives a socket that listens at the path, and ReserveSocket closes that to all but the UIDs.
	Listen, ReserveSocket ipc.Method[Socket, ipc.None] = "listen", "reserve-socket"
	// FindMaster gives the pidfds of a server's master and of the init of its host, and returns their ids.
	FindMaster ipc.Method[plan.Server, [2]int] = "find-master"
	// KeepFiles puts back what has been deleted, and looks at the servers' programs.
	KeepFiles ipc.Method[Keeping, Kept] = "keep-files"
	// SetTraps writes each server's table. It gives the book of answers, and the lock on each table.
	SetTraps ipc.Method[Server, Traps] = "set-traps"
	// ProbeCRIU gives its program, and the folder of what that has learned of the kernel.
	ProbeCRIU ipc.Method[ipc.None, ipc.None] = "probe-criu"
	// LoadTracer gives the eBPF program's attachment, its map of up to so many cgroups, and its ring buffer.
	LoadTracer ipc.Method[int, ipc.None] = "load-tracer"
	// TryFileWatch says whether that uid can be given a fanotify group.
	TryFileWatch ipc.Method[int, ipc.None] = "try-file-watch"
	// Files: directories of images, and differences. It copies them into a new folder.
	KeepImages ipc.Method[string, ipc.None] = "keep-images"
	// Files: what a visitor has left.
	KeepArchive ipc.Method[Archive, ipc.None] = "keep-archive"
	// Files: the worker's pidfd. It gives its manifest, its pages, each mapped file, and the pidfd of any template's process.
	ReadBaseline ipc.Method[Reading, Baseline] = "read-baseline"
	// Files: what is known, and for a worker its manifest. It gives what is now known, texts and honeytokens.
	FindSecrets ipc.Method[Search, Finds] = "find-secrets"
	// Files: what is known of secrets. It gives the layer's listing and its stand-ins.
	// The result is when its snapshot was taken.
	BuildLayer ipc.Method[Layer, time.Time] = "build-layer"
	// Files, unless it makes a layer: a decoy's root and its writable layer, which grows to fit.
	CopyLibraries ipc.Method[Libraries, ipc.None] = "copy-libraries"
	// RefreshSnapshot takes one if it is due, and returns when the next is.
	RefreshSnapshot ipc.Method[Server, Refreshed] = "refresh-snapshot"
	// MountStore gives the store's folder to the recorder.
	MountStore ipc.Method[StoreFolder, ipc.None] = "mount-store"
)

// Claiming has the settings. With NeedsDecoys, it is an error if their public folders are missing.
type Claiming struct {
	Settings    []byte
	NeedsDecoys bool
}

// Server names one server of the settings in effect, which the file may no longer have.
type Server struct {
	Settings, Seed []byte
	Name           string
}

// Socket is one of the monitor's two.
type Socket struct {
	Network, Path string
	Mode          fs.FileMode
	// IsFirst is set at the start, when a controller that has died may have left its own.
	IsFirst bool
	UIDs    []int
}

// Keeping has the settings in effect, and the servers that were found to be stock builds.
type Keeping struct {
	Settings, Seed []byte
	Stock          []string
	IsFirst        bool
}

// Kept is what became of the files. There is no need to look again while the stamps hold.
type Kept struct {
	Stock, Mended, Alerts []string
	Problems              []problem.Problem
	Files                 stamp.Set
	// Programs are by the name of their server.
	Programs map[string]stamp.Set
}

// Traps are those that have been set. They need setting again once the stamps no longer hold.
type Traps struct {
	IDs      map[string]bool
	Tables   []string
	Problems []problem.Problem
	Files    stamp.Set
}

// Archive says where to keep one, and the limits of its folder.
type Archive struct {
	Path     string
	KeepFor  time.Duration
	MaxBytes int64
}

// Reading names a worker, and where its baseline lies.
type Reading struct {
	Server plan.Server
	PID    int
	Hello  *wire.Hello
}

// Baseline is what the monitor may know of one. Environment is a digest. TemplatePID is zero if no process is parked for it.
type Baseline struct {
	Environment string
	Files       MappedFiles
	TemplatePID int
	Template    *wire.Parked
}

// MappedFile is a program or library that a worker has mapped. A decoy needs the same bytes at the same
// path, even after an upgrade has replaced the file on the host.
type MappedFile struct {
	// Version differs between any two contents that have had the path. DumpName is CRIU's for a file that it leaves alone.
	Path, Version, DumpName string
	Size                    uint64
	Content                 *os.File `json:"-"`
}

// MappedFiles are all that one worker has mapped.
type MappedFiles []MappedFile

// Search asks for a server's secrets.
type Search struct {
	Server
	// ReadConfig has the server's configuration read again. ReadIfRunning does so only if the server runs.
	ReadConfig, ReadIfRunning bool
}

// Finds says what a search has changed.
type Finds struct {
	// Edits grows with all that is learned, and ContentVersion with what a page could hold.
	Edits, ContentVersion int
	// Saved means that what is known has been written anew.
	Saved, TooMany bool
	// Error is why it failed, having perhaps learned something.
	Error string
	// HasRead is set if it read the configuration, and Generation is then the newest worker's if that was not known.
	HasRead    bool
	Generation uint64
	// If it was read without an error, these have the files of the configuration, and those on the host that the settings list.
	Config, Listed stamp.Set
}

// Layer asks for a server's layer to be built at Dir.
type Layer struct {
	Server
	Dir string
}

// Libraries are a worker's mapped files, to be copied from Sources to Paths.
type Libraries struct {
	Sources, Paths []string
	Bytes          uint64
	RootUID        int
	// Dir, if set, is a layer to make on those Below.
	Dir   string
	Below []string
}

// Refreshed says whether a snapshot was taken, and when the next is due.
type Refreshed struct {
	Taken bool
	Due   time.Time
}

// StoreFolder is the folder, and the recorder that is to own it.
type StoreFolder struct {
	Path     string
	PID, UID int
}
