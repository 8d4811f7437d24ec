package calls

import (
	"time"

	"kipper/controller/common/ipc"
	"kipper/controller/common/plan"
	"kipper/controller/common/serverhost"
)

// The tasks. Each runs as root, in a process that ends with it.
const (
	// LoadSettings checks the file at a path, and returns the settings in effect as TOML.
	LoadSettings ipc.Method[string, []byte]    = "load-settings"
	MakePlan     ipc.Method[[]byte, plan.Plan] = "make-plan"
	CheckPublic  ipc.Method[Server, ipc.None]  = "check-public"
	// Files: what is known, and a file to write it to anew. For a worker, its manifest follows, and
	// files to write texts and honeytokens to.
	FindSecrets ipc.Method[Search, Finds] = "find-secrets"
	// Files: what is known of secrets, and files to write the layer's listing and its stand-ins to.
	// The result is when its snapshot was taken.
	BuildLayer ipc.Method[Layer, time.Time] = "build-layer"
	// Files, unless it makes a layer: a decoy's root and its writable layer, which grows to fit.
	CopyLibraries ipc.Method[Libraries, ipc.None] = "copy-libraries"
	// RefreshSnapshot takes one if it is due, and returns when the next is.
	RefreshSnapshot ipc.Method[Server, Refreshed] = "refresh-snapshot"
	// MountStore gives the store's folder to the recorder.
	MountStore ipc.Method[StoreFolder, ipc.None] = "mount-store"
)

// Server names one server of the settings in effect, which the file may no longer have.
type Server struct {
	Settings, Seed []byte
	Name           string
}

// Search asks for a server's secrets.
type Search struct {
	Server
	// ReadConfig has the server's configuration read again.
	ReadConfig bool
}

// Finds says what a search has changed.
type Finds struct {
	// Edits grows with all that is learned, and ContentVersion with what a page could hold.
	Edits, ContentVersion int
	// Saved means that what is known has been written anew.
	Saved, TooMany bool
	// Stamps are those of the configuration's files, if it was read without an error.
	Stamps serverhost.Stamps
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
