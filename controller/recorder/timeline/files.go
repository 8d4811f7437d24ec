package timeline

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"

	filewatch "kipper/controller/helper/files"
)

const (
	// A sparse file counts by its length, so a huge one is named and never read.
	maxFileBytes  = 64 << 20
	maxReadBytes  = 256 << 20
	maxEntries    = 16384
	maxPathBytes  = 1024
	maxRemembered = 4 * maxEventsOfAKind
)

// files notes the honey files that are read and the files that are written. One goroutine at a
// time uses it.
type files struct {
	timeline *timeline
	isHoney  func(path string) bool
	// since is when the visitor came. What changed before is Kipper's own work.
	since time.Time

	readBytes int64
	reads     map[opening]bool
	// written is the last that was noted of each path, and kept the hashes whose content is stored.
	written map[string]evidence.File
	kept    map[string]bool
}

type opening struct {
	pid  int
	path string
}

func newFiles(timeline *timeline, isHoney func(string) bool) *files {
	return &files{timeline: timeline, isHoney: isHoney, reads: map[opening]bool{}, written: map[string]evidence.File{}, kept: map[string]bool{}}
}

func printablePath(path string) string {
	return incident.Shorten(incident.Printable([]byte(path)), maxPathBytes)
}

// WantsOpens picks the honey files.
func (f *files) WantsOpens(path string) bool { return f.isHoney(path) }

// Accessed notes one use of a file.
func (f *files) Accessed(access filewatch.Access) {
	process, path := &evidence.Process{PID: access.PID}, printablePath(access.Path)
	if !access.Written {
		// A server reads on a visitor's behalf again and again, and a tool often twice in a row.
		if key := (opening{access.PID, path}); !f.reads[key] {
			if len(f.reads) < maxRemembered {
				f.reads[key] = true
			}
			f.timeline.add(evidence.Event{Time: access.Time, Kind: evidence.KindRead, Text: path, Process: process, File: &evidence.File{Path: path}})
		}
	} else if info, err := access.File.Stat(); err == nil && info.Mode().IsRegular() {
		f.note(access.Time, process, f.examine(access.Time, path, access.File, info.Size()))
	}
}

// examine hashes a plain file, and keeps its content if there is room.
func (f *files) examine(at time.Time, path string, file *os.File, size int64) evidence.File {
	facts := evidence.File{Path: path, Type: "file", Size: size}
	if size > maxFileBytes || f.readBytes+size > maxReadBytes {
		return facts
	}
	f.readBytes += size
	hash, source := sha256.New(), io.NewSectionReader(file, 0, size)
	var content []byte
	var err error
	if size <= f.timeline.roomFor(evidence.Content) {
		content = make([]byte, size)
		_, err = io.ReadFull(source, content)
		hash.Write(content)
	} else {
		_, err = io.CopyN(hash, source, size)
	}
	if err != nil {
		return facts
	}
	facts.SHA256 = hex.EncodeToString(hash.Sum(nil))
	if _, known := f.kept[facts.SHA256]; !known && len(f.kept) < maxRemembered {
		f.kept[facts.SHA256] = content != nil && f.timeline.keep(evidence.Piece{Source: evidence.Content, Time: at, Name: facts.SHA256, Data: content})
		if content == nil {
			f.timeline.lose(0, size)
		}
	}
	facts.Kept = f.kept[facts.SHA256]
	return facts
}

func (f *files) note(at time.Time, process *evidence.Process, facts evidence.File) {
	if f.written[facts.Path] == facts {
		return
	}
	if len(f.written) < maxRemembered {
		f.written[facts.Path] = facts
	}
	f.timeline.add(evidence.Event{Time: at, Kind: evidence.KindWrite, Text: facts.Path, Process: process, File: &facts})
}

// sweep finds what the watch cannot see in a decoy's writable layer: links, special files, and
// files that were renamed or changed without being opened. It follows no link and opens only plain files.
func (f *files) sweep(layer *os.File) {
	root, err := os.OpenRoot(linux.PathOf(layer))
	if err != nil {
		f.timeline.miss("the files that were left: " + err.Error())
		return
	}
	defer root.Close()
	entries := 0
	var walk func(dir string)
	// A walk over root.FS() would pass over names that are not UTF-8.
	walk = func(dir string) {
		var names []string
		if listing, err := root.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			names, _ = listing.Readdirnames(maxEntries)
			listing.Close()
		}
		for _, name := range names {
			name = dir + "/" + name
			if entries++; entries > maxEntries || len(name) > maxPathBytes {
				f.timeline.lose(1, 0)
			} else if info, err := root.Lstat(name); err == nil && info.IsDir() {
				walk(name)
			} else if err == nil {
				f.left(root, name, info)
			}
		}
	}
	walk(".")
}

func (f *files) left(root *os.Root, name string, info fs.FileInfo) {
	changed := time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
	// A character device is the overlay's mark for a deleted file, and servers make sockets by themselves.
	if changed.Before(f.since) || info.Mode()&(fs.ModeCharDevice|fs.ModeSocket) != 0 {
		return
	}
	facts := evidence.File{Path: printablePath(name[1:]), Type: "special"}
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := root.Readlink(name)
		facts.Type, facts.Target = "symlink", printablePath(target)
	case info.Mode().IsRegular():
		file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
		if err != nil {
			f.timeline.lose(1, 0)
			return
		}
		defer file.Close()
		facts = f.examine(changed, facts.Path, file, info.Size())
	}
	f.note(changed, nil, facts)
}
