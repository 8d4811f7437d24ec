package calls

import (
	"encoding/json"
	"net/netip"

	"kipper/controller/common/ipc"
	"kipper/controller/common/plan"
)

// The fitter's methods. It is the task that works on a container. The monitor starts LXC between the first two.
const (
	// It gives the mount namespace to start LXC in, and the writable layer.
	MountContainer ipc.Method[Container, ipc.None] = "mount-container"
	// Files: init's socket, the container's root, the layer's stand-ins, and the writable layer. It gives the files below.
	FitContainer ipc.Method[Container, Fittings] = "fit-container"
	// Files: the decoy's network namespace and its gateway's.
	AddAddress ipc.Method[netip.Addr, ipc.None] = "add-address"
	// Files: a decoy's root, and a file for each path. It gives the copies.
	CopyIn ipc.Method[Copies, ipc.None] = "copy-in"
	// ClearSlot removes what an lxc-start that was killed has left.
	ClearSlot ipc.Method[plan.Slot, ipc.None] = "clear-slot"
)

// What FitContainer gives. In place of a file that this host cannot make comes /dev/null.
const (
	PacketsFile = iota
	FileWatchFile
	ContactsFile
	// RunnerFile leads to the process that runs PHP; see decoy-images/init/runner.c.
	RunnerFile
	// These begin the files that Mirror takes, those of package network, and those that AnswerDecoy takes.
	MirrorFiles
	NetworkFiles = MirrorFiles + 3
	StandInFiles = NetworkFiles + 7
)

// Container is one to make. Layers are topmost first.
type Container struct {
	Slot    plan.Slot
	Recipe  json.RawMessage
	Layers  []string
	InitPID int
	// MarksDir, if set, is the folder to make for Mirror.
	MarksDir string
}

// Fittings describe a container that has been fitted out.
type Fittings struct {
	// Cgroups are its folder in each hierarchy. CgroupID is zero if the host has only cgroup v1.
	Cgroups   []string
	CgroupID  uint64
	Link      Link
	HasRunner bool
	// These say why that watch could not be made.
	NoPackets, NoFileWatch, NoMirror string
}

// Link is the decoy's addresses, and the index of its one link at each end.
type Link struct {
	Addresses                []netip.Addr
	DecoyIndex, GatewayIndex int
}

// Copies are files to make in a decoy, for the host's UID and GID. One with an empty path has no name.
type Copies struct {
	Paths    [][]byte
	UID, GID int
}
