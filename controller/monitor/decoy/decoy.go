// Package decoy puts a container, its files, its network and a waiting CRIU together, and keeps a
// pool of such decoys warm. Each serves one connection and is then destroyed.
package decoy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/common/rootfs"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/decoy/network"
	"kipper/controller/monitor/decoy/standin"
	"kipper/controller/monitor/handoff/restore"
	"kipper/controller/monitor/worker"
)

// ErrConnectionFile is a failure that a client can bring about, as with too large an upload.
var ErrConnectionFile = errors.New("copying a file of the connection's into the decoy")

// Decoy is one fresh container that is ready for a restore. The pool owns it until Take, and then the hand-off.
type Decoy struct {
	Container *container.Container
	Network   *network.Network
	Restorer  *restore.Restorer
	StandIns  *standin.Running
	Watches   Watches

	server    *worker.Server
	libraries *layer
	writable  *os.File

	archives   archives
	visitor    netip.Addr
	leftBefore *os.File
	unpacker   *child.Child
}

// start takes over the caller's use of the layer.
func (p *Pool) start(slot container.Slot, layer *layer) (_ *Decoy, err error) {
	decoy := &Decoy{server: p.server, libraries: layer, archives: p.archives}
	defer func() {
		if err != nil {
			decoy.close()
		}
	}()
	fault.Reached("warm")
	idMap, err := p.idMap(slot)
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.Plan.Deadlines.ContainerStart.Duration)
	defer cancel()

	settings := p.Plan.Decoys
	decoy.Container, err = container.Start(ctx, container.Spec{
		Slot: slot, Hostname: hostname, Seccomp: p.Plan.DecoyFilter,
		Limits: container.Limits{
			MemoryBytes: int64(settings.MemoryMB) << 20, DiskBytes: int64(settings.DiskMB) << 20,
			Processes: settings.Processes, CPUPercent: settings.CPUPercent,
		},
		MountRoot: func() (err error) {
			decoy.writable, err = rootfs.Mount([]string{layer.dir, layer.below.dir, settings.BaseImage}, idMap, slot.FirstUID())
			return err
		},
		Programs: p.server.Programs, UID: decoy.server.UID, GID: decoy.server.GID,
		BeforePrograms: func(started *container.Container) (err error) {
			if decoy.Network, err = network.Attach(started.Init, p.addresses); err == nil {
				decoy.StandIns, err = standin.Start(ctx, p.FakeNetwork, p.server.StandIns, standin.Place{
					Container: started, Network: decoy.Network,
					Pages: filepath.Join(layer.below.dir, p.server.PagesDir), Behaviour: layer.below.built.StandIns,
				})
			}
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	decoy.Watches.Packets, decoy.Watches.PacketsErr = decoy.Network.Packets()
	decoy.Watches.Files, decoy.Watches.FilesErr = NewFileWatch(slot.FirstUID())
	decoy.Restorer, err = restore.Start(p.CRIU, decoy.Container)
	return decoy, err
}

// idMap makes each slot's only once, since that takes a process.
func (p *Pool) idMap(slot container.Slot) (_ *os.File, err error) {
	if p.idMaps[slot] == nil {
		p.idMaps[slot], err = rootfs.IDMap(slot.FirstUID(), container.UIDsPerSlot)
	}
	return p.idMaps[slot], err
}

// Name is the container's name.
func (d *Decoy) Name() string { return d.Container.Slot.Name() }

// isWhole reports whether all that was started for a warm decoy still runs.
func (d *Decoy) isWhole() bool { return d.Restorer.Ready() && d.StandIns.Serving() }

func (d *Decoy) owner(uid, gid int) rootfs.Owner {
	first := d.Container.Slot.FirstUID()
	return rootfs.Owner{UID: first + uid, GID: first + gid}
}

// Match gives the decoy those of a worker's mapped files that it was not built with, as just after
// an upgrade. Its disk grows by their size.
func (d *Decoy) Match(ctx context.Context, files worker.Files) error {
	missing := d.libraries.lacks(files)
	if len(missing) == 0 {
		return nil
	}
	return copyLibraries(ctx, missing, calls.Libraries{RootUID: d.Container.Slot.FirstUID()}, d.Container.Root, d.writable)
}

// CopyIn makes a file of the decoy's with the content and offset of one of the connection's. It
// replaces nothing. Without a path, the copy has no name.
func (d *Decoy) CopyIn(source *os.File, path string) (copied *os.File, err error) {
	info, err := source.Stat()
	if err != nil || !info.Mode().IsRegular() || (path != "" && !filepath.IsAbs(path)) {
		return nil, errors.New("a file of the connection's is not a plain file with an absolute path")
	}
	offset, err := source.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	user := d.owner(d.server.UID, d.server.GID)
	err = linux.InRoot(d.Container.Root, func() (err error) {
		if path == "" {
			if copied, err = os.CreateTemp("/tmp", ""); err == nil {
				err = os.Remove(copied.Name())
			}
		} else if err = rootfs.MkdirAll(filepath.Dir(path), user); err == nil {
			copied, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		}
		return err
	})
	if err == nil {
		// The decoy's disk limit bounds this.
		_, err = io.Copy(copied, io.NewSectionReader(source, 0, info.Size()))
	}
	if err == nil {
		_, err = copied.Seek(offset, io.SeekStart)
	}
	if err == nil {
		err = copied.Chown(user.UID, user.GID)
	}
	if err != nil {
		copied.Close()
		return nil, fmt.Errorf("%w: %w", ErrConnectionFile, err)
	}
	return copied, nil
}

func (d *Decoy) close() {
	if d.Container != nil {
		d.Container.Kill()
	}
	if d.Restorer != nil {
		d.Restorer.Close()
	}
	if d.StandIns != nil {
		d.StandIns.Stop()
		d.StandIns.Contacts.Close()
	}
	// Closing these waits for every processor, and the slot need not.
	go linux.CloseAll(d.Watches.Packets, d.Watches.Files)
	if d.Network != nil {
		d.Network.Close()
	}
	if d.Container != nil {
		d.Container.Close()
	}
	if d.unpacker != nil {
		d.unpacker.Close()
	}
	d.leftBefore.Close()
	d.writable.Close()
	d.libraries.release()
}
