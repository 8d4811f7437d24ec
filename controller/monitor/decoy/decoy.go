// Package decoy puts a container, its files, its network and a waiting CRIU together, and keeps a
// pool of such decoys warm. Each serves one connection and is then destroyed.
package decoy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"

	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/common/rootfs"
	"kipper/controller/common/seccomp"
	"kipper/controller/helper/fakenet"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/decoy/network"
	"kipper/controller/monitor/decoy/remember"
	"kipper/controller/monitor/handoff/restore"
	"kipper/controller/monitor/worker"
	"kipper/decoy-images/honey"
)

// ErrConnectionFile is a failure that a client can bring about, as with too large an upload.
var ErrConnectionFile = errors.New("copying a file of the connection's into the decoy")

// Decoy is one fresh container that is ready for a restore.
type Decoy struct {
	Container *container.Container
	Network   *network.Network
	Restorer  *restore.Restorer
	StandIns  *fakenet.Running
	Vantage   Vantage

	server    *worker.Server
	libraries *layer
	writable  *os.File

	remembered *remember.Store
	visitor    netip.Addr
	leftBefore []byte
}

// start takes over the caller's use of the layer.
func (p *Pool) start(slot container.Slot, layer *layer) (_ *Decoy, err error) {
	decoy := &Decoy{server: p.site.Server.Running, libraries: layer, remembered: p.remembered}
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
	ctx, cancel := context.WithTimeout(context.Background(), p.Config.Deadlines.ContainerStart.Duration)
	defer cancel()

	settings := p.Config.Decoys
	decoy.Container, err = container.Start(ctx, container.Spec{
		Slot: slot, Hostname: hostname, Seccomp: seccomp.Decoy(),
		Limits: container.Limits{
			MemoryBytes: int64(settings.MemoryMB) << 20, DiskBytes: int64(settings.DiskMB) << 20,
			Processes: settings.Processes, CPUPercent: settings.CPUPercent,
		},
		MountRoot: func() (err error) {
			decoy.writable, err = rootfs.Mount([]string{layer.dir, layer.below.dir, settings.BaseImage}, idMap, slot.FirstUID())
			return err
		},
		Programs: p.standIns.Programs(), UID: decoy.server.UID, GID: decoy.server.GID,
		BeforePrograms: func(started *container.Container) (err error) {
			if decoy.Network, err = network.Attach(started.Init, p.addresses); err == nil {
				decoy.StandIns, err = p.standIns.Start(ctx, p.StandInHelper, fakenet.Place{
					Container: started, Network: decoy.Network, Pages: filepath.Join(layer.below.dir, honey.PagesDir),
				})
			}
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	decoy.takeVantage()
	decoy.Restorer, err = restore.Start(p.CRIU, decoy.Container)
	return decoy, err
}

// idMap makes each slot's only once, since that takes a fork of the whole controller.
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
func (d *Decoy) Match(files worker.Files) error {
	missing := d.libraries.lacks(files)
	if len(missing) == 0 {
		return nil
	}
	if err := rootfs.Exempt(d.writable, uint64(len(missing)), missing.Bytes(), func() error {
		return linux.InRoot(d.Container.Root, func() error { return copyFiles(missing, d.owner(0, 0)) })
	}); err != nil {
		return fmt.Errorf("copying the server's libraries into the decoy: %w", err)
	}
	return nil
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
		_, seekErr := copied.Seek(offset, io.SeekStart)
		err = errors.Join(err, seekErr, copied.Chown(user.UID, user.GID))
	}
	if err != nil {
		copied.Close()
		return nil, fmt.Errorf("%w: %w", ErrConnectionFile, err)
	}
	return copied, nil
}

// Welcome gives the decoy the files that its visitor left before, and has it keep those that they
// leave now. Call it once CRIU has gone, so that root never opens one.
func (d *Decoy) Welcome(visitor netip.Addr, mapped worker.Files) error {
	if d.visitor, d.leftBefore = visitor, d.remembered.Load(visitor); d.leftBefore == nil {
		return nil
	}
	var paths []string
	for _, file := range mapped {
		paths = append(paths, file.Path)
	}
	return remember.Unpack(d.leftBefore, d.Container.Root, d.owner(d.server.UID, d.server.GID), paths)
}

func (d *Decoy) close() {
	if d.Container != nil {
		d.Container.Kill()
	}
	if d.Restorer != nil {
		d.Restorer.Close()
	}
	if d.StandIns != nil {
		d.StandIns.Close()
	}
	// Closing a packet socket waits for every processor, and the slot need not.
	go d.Vantage.Packets.Close()
	if d.Network != nil {
		d.Network.Close()
	}
	if d.Container != nil {
		d.Container.Close()
	}
	if d.visitor.IsValid() {
		if err := d.remembered.Save(d.visitor, d.writable, d.owner(d.server.UID, d.server.GID), d.leftBefore); err != nil {
			slog.Warn("cannot keep a visitor's files", "source", d.visitor, "error", err)
		}
	}
	d.writable.Close()
	d.libraries.release()
}
