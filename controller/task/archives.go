package task

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
)

// This file stores the archives of what each source has left. It never looks inside one.

const (
	maxSources = 64
	// What an archive needs for the names of its files.
	headerBytes = 4 << 20
)

// pruneArchives deletes those that have expired, and the oldest beyond maxSources.
func pruneArchives(dir string, keepFor time.Duration) {
	entries, _ := os.ReadDir(dir)
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, archive := range found {
		if i >= maxSources || time.Since(archive.ModTime()) > keepFor {
			os.Remove(filepath.Join(dir, archive.Name()))
		}
	}
}

func keepArchive(call ipc.Call, archive calls.Archive) (ipc.None, error) {
	defer pruneArchives(filepath.Dir(archive.Path), archive.KeepFor)
	next, err := renameio.NewPendingFile(archive.Path, renameio.WithPermissions(0o600))
	if err != nil {
		return ipc.None{}, err
	}
	defer next.Cleanup()
	if _, err := io.Copy(next, io.NewSectionReader(call.Files[0], 0, archive.MaxBytes+headerBytes)); err != nil {
		return ipc.None{}, err
	}
	return ipc.None{}, next.CloseAtomicallyReplace()
}
