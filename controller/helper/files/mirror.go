package files

import (
	"context"
	"encoding/binary"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

// This file keeps an empty file, a mark, for each one in a decoy's writable layer. Workers look there
// to know which paths a source has written, and so ask the controller about no other.

const (
	// Marks and their folders take inodes of the host's.
	maxMarks = 4096
	// A decoy that keeps changing its files gets about a tenth of a processor for this.
	restPerWalk = 10
	// Walks that are quicker than this earn no rest.
	quickWalk = 2 * time.Millisecond
	// An answer waits this long at most for the marks to catch up.
	maxMarksWait, marksPause = 250 * time.Millisecond, 100 * time.Microsecond
)

// marks is the folder, and what is in it. A path is true for a file, and false for a folder.
type marks struct {
	folder int
	made   map[string]bool
}

func mirror(call ipc.Call, _ ipc.None) (ipc.None, error) {
	changes, busy := call.Files[0], call.Files[1]
	kept := marks{folder: int(call.Files[2].Fd())}
	raw, err := changes.SyscallConn()
	if err != nil {
		return ipc.None{}, err
	}
	defer context.AfterFunc(call.Context, func() { _ = changes.SetReadDeadline(time.Now()) })()
	events := make([]byte, 1<<20)
	_ = raw.Read(func(group uintptr) bool {
		for call.Context.Err() == nil && linux.HasInput(changes) {
			// This is set before the events are taken, so that AwaitMarks sees one or the other.
			_, _ = busy.Write(binary.NativeEndian.AppendUint64(nil, 1))
			_, _ = unix.Read(int(group), events)
			began := time.Now()
			kept.update(wantedMarks("/"))
			_, _ = busy.Read(events)
			linux.Sleep(call.Context, restPerWalk*(time.Since(began)-quickWalk))
		}
		return false
	})
	return ipc.None{}, nil
}

// wantedMarks lists the files and links below top, and the folders that lead to them.
func wantedMarks(top string) map[string]bool {
	wanted, entries := map[string]bool{}, 0
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		path, _ = filepath.Rel(top, path)
		if entries++; entries > maxEntries || len(wanted) >= maxMarks {
			return fs.SkipAll
		}
		if len(path) >= maxPathBytes && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && entry.Type()&^fs.ModeSymlink == 0 {
			wanted[path] = true
			for folder := filepath.Dir(path); folder != "."; folder = filepath.Dir(folder) {
				wanted[folder] = false
			}
		}
		return nil
	})
	return wanted
}

func (m *marks) update(wanted map[string]bool) {
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(m.made))) {
		if isFile, stays := wanted[path]; !stays || isFile != m.made[path] {
			_ = unix.Unlinkat(m.folder, path, map[bool]int{false: unix.AT_REMOVEDIR}[m.made[path]])
		}
	}
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		switch wasFile, known := m.made[path]; {
		case known && wasFile == wanted[path]:
		case !wanted[path]:
			_ = unix.Mkdirat(m.folder, path, 0o711)
		default:
			if mark, err := unix.Openat(m.folder, path, unix.O_CREAT|unix.O_CLOEXEC, 0); err == nil {
				unix.Close(mark)
			}
		}
	}
	m.made = wanted
}

// AwaitMarks returns once the files that a decoy has written so far are marked. An answer waits for that,
// as its client may ask for one of them at once. It takes the first two files of calls.Mirror, or none.
func AwaitMarks(signals []*os.File) {
	for began := time.Now(); slices.ContainsFunc(signals, func(signal *os.File) bool { return linux.HasInput(signal) }) && time.Since(began) < maxMarksWait; {
		time.Sleep(marksPause)
	}
}
