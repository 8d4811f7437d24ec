package decoy

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
)

// This file keeps an archive of the files that each source has left, for the fresh decoy of its next
// visit. A helper makes and unpacks it, as the server's user in that decoy, and root never looks inside.

// NewHelper makes the Child that works on its files, below root, as the server's user.
func (d *Decoy) NewHelper(root *os.File) *child.Child {
	uid, gid := d.user()
	return child.New(child.Spec{Program: child.Helper, Role: calls.VisitorFiles, UID: uid, GID: gid, File: root})
}

// Expect says whose decoy it will be. If they have left files before, a helper gets ready for Welcome.
func (d *Decoy) Expect(visitor netip.Addr) {
	limits := d.pool.Plan.Decoys
	path := filepath.Join(d.pool.archivesDir, plan.SourceOf(visitor).Addr().String()+".tar")
	d.archive = calls.Archive{Path: path, KeepFor: limits.Remember, MaxBytes: int64(limits.RememberMB) << 20}
	if info, err := os.Stat(path); err != nil || time.Since(info.ModTime()) > d.archive.KeepFor {
		return
	}
	if archive, err := os.Open(path); err == nil {
		d.leftBefore, d.unpacker = archive, d.NewHelper(d.Container.Root)
		// If this fails, Welcome tries again and says why.
		_, _ = d.unpacker.Start()
	}
}

// Welcome gives the decoy the files that its visitor left before. Call it once CRIU has gone, so that
// root never opens one.
func (d *Decoy) Welcome(ctx context.Context, mapped calls.MappedFiles) error {
	if d.unpacker == nil {
		return nil
	}
	defer func() { go d.unpacker.Close() }()
	paths := slices.Collect(maps.Keys(d.libraries.versions))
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
	if d.archive.KeepFor > 0 {
		collection.ArchiveBytes = d.archive.MaxBytes
	}
	helper := d.NewHelper(d.Container.Writable)
	defer helper.Close()
	// If nothing has changed, the files of another visit from that source stay.
	changed, err := calls.Collect.Call(ctx, helper, collection, files...)
	if err == nil && changed {
		_, err = child.RunTask(ctx, calls.KeepArchive, d.archive, archive)
	}
	return err
}
