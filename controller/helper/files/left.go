package files

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/ipc"
)

// This file, archive.go and mirror.go run as the server's user in one decoy, with its files as their root.

const maxEntries = 16384

// VisitorMethods are those of the role that has a process for each use.
var VisitorMethods = []ipc.Handler{calls.Unpack.Handle(unpack), calls.Collect.Handle(collect), calls.Mirror.Handle(mirror)}

// collect finds what the watch cannot see in a decoy's writable layer: links, special files, and files
// that were renamed or changed without being opened. It also makes the archive.
func collect(call ipc.Call, collection calls.Collection) (changed bool, err error) {
	// The recorder drops what it has from the watch, which can be as much again.
	left := newExaminer(call.Files[0], 2*evidence.Share(collection.IncidentBytes, evidence.Content))
	archive := newArchive(call.Files[1], collection.ArchiveBytes)
	skipped := walk("/", func(path string, info fs.FileInfo) {
		left.left(path, info, collection.Since)
		archive.add(path, info)
	})
	left.Report(evidence.Finding{LostEvents: skipped, Finished: true})
	if len(call.Files) > 2 {
		return archive.differsFrom(call.Files[2])
	}
	return archive.differsFrom(nil)
}

// walk visits all below a folder in the order of their names, and counts those beyond its limits. It
// follows no link, and makes readable what its user owns.
func walk(top string, visit func(path string, info fs.FileInfo)) (skipped int64) {
	entries := 0
	var descend func(dir string)
	descend = func(dir string) {
		var names []string
		if folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			names, _ = folder.Readdirnames(maxEntries)
			folder.Close()
		}
		slices.Sort(names)
		for _, name := range names {
			path := filepath.Join(dir, name)
			if entries++; entries > maxEntries || len(path) >= maxPathBytes {
				skipped++
				continue
			}
			info, err := os.Lstat(path)
			if err != nil {
				continue
			}
			if (info.IsDir() || info.Mode().IsRegular()) && info.Mode()&0o500 != 0o500 {
				_ = os.Chmod(path, info.Mode()|0o500)
			}
			visit(path, info)
			if info.IsDir() {
				descend(path)
			}
		}
	}
	descend(top)
	return skipped
}

func (e *examiner) left(path string, info fs.FileInfo, since time.Time) {
	changed := time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
	// A character device is the overlay's mark for a deleted file, and servers make sockets by themselves.
	if changed.Before(since) || info.Mode()&(fs.ModeDir|fs.ModeCharDevice|fs.ModeSocket) != 0 {
		return
	}
	if info.Mode().IsRegular() {
		file, err := os.Open(path)
		if err != nil {
			e.Report(evidence.Finding{LostEvents: 1})
			return
		}
		defer file.Close()
		e.written(changed, nil, path, file, info.Size())
		return
	}
	facts := &evidence.File{Path: printablePath(path), Type: "special"}
	if target, err := os.Readlink(path); err == nil {
		facts.Type, facts.Target = "symlink", printablePath(target)
	}
	e.Report(evidence.Finding{Event: &evidence.Event{Time: changed, Kind: evidence.KindWrite, File: facts}})
}
