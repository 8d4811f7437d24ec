// Package plan is what the monitor knows of the configuration. A task works it out, so that the
// monitor reads no TOML and no manifest of a honey-patch.
package plan

import (
	"net/netip"
	"time"
)

// Plan is what one run of the monitor goes by. Nothing changes it.
type Plan struct {
	Node, Mode                    string
	Socket, AdminSocket, StateDir string
	Admission                     Admission
	Decoys                        Decoys
	Deadlines                     Deadlines
	Servers                       []Server
	// Patches are the ids of all honey-patches.
	Patches  []string
	Warnings []string
	// DecoyFilter is the seccomp filter of a decoy's processes.
	DecoyFilter     []byte
	IncidentBytes   int64
	SnapshotRefresh time.Duration
	Seed            Seed
	Recorder        Recorder
}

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
	// Programs run inside each decoy, and listen at ProgramAddresses.
	Programs         []string
	ProgramAddresses []netip.Prefix
	StandIns         []StandIn
	// PagesDir is where a layer has the pages that the stand-ins answer with.
	PagesDir string
	// SnapshotIndex is replaced by each new snapshot.
	SnapshotIndex string
}

// StandIn is where something answers in a decoy, in place of what it cannot reach.
type StandIn struct {
	Address string
	UDP     bool
}

// Seed is what all honey data follows from.
type Seed struct {
	Value []byte
	// Only a controller writes the spare, which thus also shows that one has run.
	Path, SparePath   string
	HadFile, HadSpare bool
}

// Recorder is what the recorder gets.
type Recorder struct {
	// Settings are for it alone to read.
	Settings []byte
	Database string
	// Logs are the files that it may append to, and Readable those that it may read.
	Logs, Readable []string
}
