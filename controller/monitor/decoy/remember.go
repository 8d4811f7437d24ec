package decoy

import (
	"context"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/worker"
)

// This file keeps an archive of the files that each source has left, for the fresh decoy of its next
// visit. A helper makes and unpacks it, as the server's user in that decoy, and root never looks inside.

const (
	maxSources     = 64
	ipv6SourceBits = 64
	// What an archive needs for the names of its files.
	headerBytes = 4 << 20
)

// archives is one server's folder of them.
type archives struct {
	dir      string
	keepFor  time.Duration
	maxBytes int64
}

func (a archives) path(source netip.Addr) string {
	if source.Is6() {
		network, _ := source.Prefix(ipv6SourceBits)
		source = network.Addr()
	}
	return filepath.Join(a.dir, source.String()+".tar")
}

// prune deletes those that have expired, and the oldest beyond maxSources.
func (a archives) prune() {
	entries, _ := os.ReadDir(a.dir)
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, archive := range found {
		if i >= maxSources || time.Since(archive.ModTime()) > a.keepFor {
			os.Remove(filepath.Join(a.dir, archive.Name()))
		}
	}
}

func (a archives) save(source netip.Addr, archive *os.File) error {
	defer a.prune()
	next, err := renameio.NewPendingFile(a.path(source), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer next.Cleanup()
	if _, err := io.Copy(next, io.NewSectionReader(archive, 0, a.maxBytes+headerBytes)); err != nil {
		return err
	}
	return next.CloseAtomicallyReplace()
}

func (d *Decoy) newHelper(root *os.File) *child.Child {
	user := d.owner(d.server.UID, d.server.GID)
	return child.New(child.Spec{Program: child.Helper, Role: calls.VisitorFiles, UID: user.UID, GID: user.GID, Root: root})
}

// Expect says whose decoy it will be. If they have left files before, a helper gets ready for Welcome.
func (d *Decoy) Expect(visitor netip.Addr) {
	d.visitor = visitor
	path := d.archives.path(visitor)
	if info, err := os.Stat(path); err != nil || time.Since(info.ModTime()) > d.archives.keepFor {
		return
	}
	if archive, err := os.Open(path); err == nil {
		d.leftBefore, d.unpacker = archive, d.newHelper(d.Container.Root)
		// If this fails, Welcome tries again and says why.
		_, _ = d.unpacker.Start()
	}
}

// Welcome gives the decoy the files that its visitor left before. Call it once CRIU has gone, so that
// root never opens one.
func (d *Decoy) Welcome(ctx context.Context, mapped worker.Files) error {
	if d.unpacker == nil {
		return nil
	}
	defer func() { go d.unpacker.Close() }()
	var paths []string
	for _, file := range mapped {
		paths = append(paths, file.Path)
	}
	_, err := calls.Unpack.Call(ctx, d.unpacker, paths, d.leftBefore)
	return err
}

// Collect has a helper tell of the files that were left, and keeps them. The decoy's processes must have ended.
func (d *Decoy) Collect(ctx context.Context, collection calls.Collection, findings *os.File) error {
	archive, err := linux.Memfd("archive")
	if err != nil {
		return err
	}
	defer archive.Close()
	files := []*os.File{findings, archive}
	if d.leftBefore != nil {
		files = append(files, d.leftBefore)
	}
	if d.archives.keepFor > 0 {
		collection.ArchiveBytes = d.archives.maxBytes
	}
	helper := d.newHelper(d.writable)
	defer helper.Close()
	// If nothing has changed, the files of another visit from that source stay.
	changed, err := calls.Collect.Call(ctx, helper, collection, files...)
	if err != nil || !changed {
		return err
	}
	return d.archives.save(d.visitor, archive)
}
