// Package decoy puts a container, its files, its network and a restored template together, and keeps a
// pool of such decoys warm. Each serves one source and is then destroyed.
package decoy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/decoy/network"
	"kipper/controller/monitor/handoff/restore"
)

// ErrConnectionFile is a failure that a client can bring about, as with too large an upload.
var ErrConnectionFile = errors.New("copying a file of the connection's into the decoy")

// Watch is what package watch has made ready for a decoy.
type Watch interface {
	IsWhole() bool
	Close()
}

// Decoy is one fresh container that is ready for a hand-off. The pool owns it until Take, and then the hand-off.
type Decoy struct {
	Container *container.Container
	Restorer  *restore.Restorer
	Watch     Watch
	// Template is what has been restored ahead, if anything has, and Process the restored process.
	Template *Template
	Process  *linux.Process
	// Spawner, if requests can be lent to it, makes copies of the template; see wire.Spawn.
	Spawner *os.File
	// Runner, if traps can be lent to it, leads to the process that runs their PHP.
	Runner *os.File
	// MarksDir, if it can be leased, is where a helper marks the files that are written in it.
	MarksDir string

	pool      *Pool
	libraries *layer
	builtFor  *Template
	network   *network.Network
	// standIns is the call to the helper that answers in it, which ends when it is closed.
	standIns *net.UnixConn

	archive    calls.Archive
	leftBefore *os.File
	unpacker   *child.Child
}

// start takes over the caller's use of the layer.
func (p *Pool) start(slot plan.Slot, layer *layer) (_ *Decoy, err error) {
	decoy := &Decoy{pool: p, libraries: layer}
	defer func() {
		if err != nil {
			decoy.close()
		}
	}()
	fault.Reached("warm")
	ctx, cancel := context.WithTimeout(context.Background(), p.Plan.Deadlines.ContainerStart)
	defer cancel()
	spec := calls.Container{Slot: slot, Recipe: p.server.ContainerRecipe, Layers: []string{layer.dir, layer.below.dir, p.Plan.Decoys.BaseImage}}
	if p.Plan.Admission.Lend && p.Plan.Decoys.Lease > 0 {
		decoy.MarksDir = filepath.Join(p.Plan.LeasesDir, slot.Name())
		spec.MarksDir = decoy.MarksDir
	}
	if decoy.Container, err = container.Start(ctx, spec, p.Plan.DecoyFilter, layer.below.built.StandIns); err != nil {
		return nil, err
	}
	files := decoy.Container.Files
	if decoy.Container.HasRunner {
		decoy.Runner = files[calls.RunnerFile]
	}
	decoy.network = &network.Network{Link: decoy.Container.Link, Files: files[calls.NetworkFiles:calls.StandInFiles]}
	defer linux.CloseAll(files[calls.StandInFiles:]...)
	if decoy.standIns, err = calls.AnswerDecoy.Open(ctx, p.FakeNetwork, ipc.None{}, files[calls.StandInFiles:]...); err != nil {
		return nil, err
	}
	if err := decoy.prime(ctx); err != nil {
		return nil, err
	}
	decoy.Watch, err = p.Watch(decoy, &p.server.Server)
	return decoy, err
}

// Name is the container's name.
func (d *Decoy) Name() string { return d.Container.Slot.Name() }

// Listing describes the files that it has beyond the base image and the server's libraries.
func (d *Decoy) Listing() *os.File { return d.libraries.below.built.Listing }

// isWhole reports whether all that was started for a warm decoy still runs.
func (d *Decoy) isWhole() bool {
	return d.IsAlive() && !linux.HasHungUp(d.standIns) && d.Watch.IsWhole() && (d.Restorer.Ready() || (d.Process != nil && d.Process.Alive()))
}

// IsAlive reports whether the processes that serve its lent requests still run.
func (d *Decoy) IsAlive() bool {
	return (d.Spawner == nil || !linux.IsDeserted(d.Spawner)) && (d.Runner == nil || !linux.IsDeserted(d.Runner))
}

// user is the server's, as the host numbers it in this decoy.
func (d *Decoy) user() (uid, gid int) {
	first := d.Container.Slot.FirstUID()
	return first + d.pool.server.UID, first + d.pool.server.GID
}

// Match gives the decoy those of a worker's mapped files that it was not built with, as just after
// an upgrade. Its disk grows by their size.
func (d *Decoy) Match(ctx context.Context, files calls.MappedFiles) error {
	missing := d.libraries.lacks(files)
	if len(missing) == 0 {
		return nil
	}
	return copyLibraries(ctx, missing, calls.Libraries{RootUID: d.Container.Slot.FirstUID()}, d.Container.Root, d.Container.Writable)
}

// Connect is that of its network. It first gives the decoy the server's address, if the host did not
// have that when the decoy was made.
func (d *Decoy) Connect(ctx context.Context, client, server netip.AddrPort) (ours, theirs *os.File, err error) {
	if address := server.Addr().Unmap(); !d.network.IsDecoys(address) {
		namespaces, err := d.Container.Init.Namespaces("net")
		if err != nil {
			return nil, nil, err
		}
		defer namespaces[0].Close()
		fitter := child.NewFitter()
		defer fitter.Close()
		if _, err := calls.AddAddress.Call(ctx, fitter, address, namespaces[0], d.network.Files[network.Gateway]); err != nil {
			return nil, nil, err
		}
		d.network.Addresses = append(d.network.Addresses, address)
	}
	return d.network.Connect(client, server)
}

// ConnectAgain is that of its network.
func (d *Decoy) ConnectAgain() (ours, theirs *os.File, err error) { return d.network.ConnectAgain() }

// CopyIn has the fitter copy the connection's files into the decoy, as a visitor chose their bytes.
func (d *Decoy) CopyIn(ctx context.Context, files []*os.File, paths [][]byte) (copied []*os.File, err error) {
	if len(files) == 0 {
		return nil, nil
	}
	uid, gid := d.user()
	copies := calls.Copies{Paths: paths, UID: uid, GID: gid}
	fitter := child.NewFitter()
	defer fitter.Close()
	if _, copied, err = calls.CopyIn.Fetch(ctx, fitter, copies, append([]*os.File{d.Container.Root}, files...)...); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConnectionFile, err)
	}
	return copied, nil
}

// StopStandIns has their helper report its last contacts, and end that stream.
func (d *Decoy) StopStandIns() { d.standIns.Close() }

func (d *Decoy) close() {
	defer d.libraries.release()
	if d.Container != nil {
		d.Container.Kill()
		defer d.Container.Close()
	}
	if d.Watch != nil {
		d.Watch.Close()
	}
	if d.Restorer != nil {
		d.Restorer.Close()
	}
	if d.Process != nil {
		d.Process.Close()
	}
	if d.standIns != nil {
		d.StopStandIns()
	}
	if d.unpacker != nil {
		d.unpacker.Close()
	}
	linux.CloseAll(d.leftBefore, d.Spawner)
	os.RemoveAll(d.MarksDir)
}
