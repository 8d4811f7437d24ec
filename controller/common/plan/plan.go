// Package plan is what the monitor knows of the configuration. A task works it out, so that the
// monitor reads no TOML and no manifest of a honey-patch.
package plan

import (
	"encoding/json"
	"time"
)

// Plan is what one run of the monitor goes by. Nothing changes it.
type Plan struct {
	Node, Mode                    string
	Socket, AdminSocket, StateDir string
	// AdmitsLink tells workers whose connections can be moved, and LeasesDir which files sources have written.
	AdmitsLink, LeasesDir string
	Admission             Admission
	Decoys                Decoys
	Deadlines             Deadlines
	Servers               []Server
	// Patches are all honey-patches, by their ids.
	Patches  map[string]Patch
	HasTraps bool
	// Block is the ids that this controller has to itself.
	Block int
	// DecoyFilter and DecoyLimits are the seccomp filter and the resource limits of a decoy's processes.
	DecoyFilter     []byte
	DecoyLimits     [][2]uint64
	IncidentBytes   int64
	SnapshotRefresh time.Duration
	// Seed is what all honey data follows from.
	Seed     []byte
	Recorder Recorder
}

// Patch is what a manifest says about lending. One without a manifest has the zero value.
type Patch struct{ PathIsProbe, CannotReplay bool }

// Server is what identifies one server's processes, and says whether they may hand off.
type Server struct {
	Name, Executable, PIDFile, Container string
	User                                 string
	UID, GID                             int
	// KnownModules are covered by the leak tests, or accepted by the admin.
	KnownModules    []string
	DisabledPatches []string
	ReexecCommand   string
	ReexecInterval  time.Duration
	// ContainerRecipe is for the task that makes its containers alone to read.
	ContainerRecipe json.RawMessage
	// SnapshotIndex is replaced by each new snapshot.
	SnapshotIndex string
}

// Recorder is what the recorder gets.
type Recorder struct {
	// Settings are for it alone to read.
	Settings []byte
	Database string
	// Logs are the files that it may append to, and Readable those that it may read.
	Logs, Readable []string
}
