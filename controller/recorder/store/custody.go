package store

// This file is what the recorder alone does to its store: it mends it, and keeps room for it.

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Deleting writes to the log first, so even that needs room on the disk.
	reserveBytes = 16 << 20
	asidePrefix  = "set-aside-"
	// A failing disk must not be filled with damaged stores.
	maxSetAside = 8
)

// The endings of the database's name that its three files have.
var fileEndings = [...]string{"", "-wal", "-shm"}

// Own is Open for the recorder. A store that is too damaged to start with is set aside.
func Own(path string) (*Store, error) {
	store, err := openChecked(path)
	if lacksRoom(err) && os.Remove(reservePath(path)) == nil {
		store, err = openChecked(path)
	}
	if isDamaged(err) {
		if err := setAside(path); err != nil {
			return nil, err
		}
		if store, err = openChecked(path); err == nil {
			store.IsNew = false
		}
	}
	if err == nil {
		store.fillReserve()
	}
	return store, err
}

// openChecked reads what a start reads. Checking every page of a large store would take minutes.
func openChecked(path string) (*Store, error) {
	store, err := Open(path)
	if err != nil {
		return nil, err
	}
	_, liveErr := store.interrupted()
	_, alertsErr := store.lastAlerts()
	_, usageErr := store.Usage()
	_, lastErr := store.LastEvent()
	cursorsErr := store.eachRow("SELECT * FROM cursors", nil, func(*sql.Rows) error { return nil })
	if err := errors.Join(liveErr, alertsErr, usageErr, lastErr, cursorsErr); err != nil {
		store.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return store, nil
}

// SetAside lists the folders that hold a damaged store, or one that was put in the controller's place.
func SetAside(path string) (folders []string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if matches, _ := filepath.Match(asidePrefix+"*", entry.Name()); matches {
			folders = append(folders, filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
	return folders
}

func setAside(path string) error {
	if len(SetAside(path)) >= maxSetAside {
		return fmt.Errorf("%s is damaged, and %d stores are set aside already\nhint: check the disk, and move those away", path, maxSetAside)
	}
	folder, err := os.MkdirTemp(filepath.Dir(path), asidePrefix+time.Now().UTC().Format("20060102-150405-"))
	if err != nil {
		return err
	}
	for _, ending := range fileEndings {
		if err := os.Rename(path+ending, filepath.Join(folder, filepath.Base(path)+ending)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func filesAt(path string) (files [len(fileEndings)]fs.FileInfo) {
	for i, ending := range fileEndings {
		files[i], _ = os.Stat(path + ending)
	}
	return files
}

// isInPlace reports whether the store's path still leads to the files that it has open.
func (s *Store) isInPlace() bool {
	for i, file := range filesAt(s.path) {
		if s.files[i] != nil && !os.SameFile(file, s.files[i]) {
			return false
		}
	}
	return true
}

// putBack writes a store whose files were deleted to its path again, from the open ones.
func (s *Store) putBack() error {
	if err := s.MakeFolder(); err != nil {
		return err
	}
	// SQLite writes no copy over an earlier one.
	copied := s.path + ".copy"
	os.Remove(copied)
	defer os.Remove(copied)
	if _, err := s.db.Load().Exec("VACUUM INTO ?", copied); err != nil {
		return err
	}
	if other := filesAt(s.path)[0]; other != nil && !os.SameFile(other, s.files[0]) {
		if err := setAside(s.path); err != nil {
			return err
		}
	}
	for _, ending := range fileEndings[1:] {
		os.Remove(s.path + ending)
	}
	if err := os.Rename(copied, s.path); err != nil {
		return err
	}
	return s.reopen(0)
}

// startAnew sets a damaged store aside. Events go on from lastEvent, which outputs have got to.
func (s *Store) startAnew(lastEvent int64) error {
	if err := setAside(s.path); err != nil {
		return err
	}
	return s.reopen(lastEvent)
}

func (s *Store) reopen(lastEvent int64) error {
	next, err := Open(s.path)
	if err != nil {
		return err
	}
	if next.IsNew {
		_, err = next.db.Load().Exec("DELETE FROM sqlite_sequence WHERE name = 'events'; INSERT INTO sqlite_sequence VALUES ('events', ?)", lastEvent)
	}
	if err == nil && s.reader != nil {
		if _, err = next.Reader(); err == nil {
			s.reader.db.Swap(next.reader.db.Load()).Close()
		}
	}
	if err != nil {
		next.Close()
		return err
	}
	s.files = next.files
	return s.db.Swap(next.db.Load()).Close()
}

func reservePath(path string) string { return filepath.Join(filepath.Dir(path), "reserve") }

// fillReserve takes at most half of the room that is left. Without a reserve, all else still works.
func (s *Store) fillReserve() {
	reserve, err := os.OpenFile(reservePath(s.path), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer reserve.Close()
	var disk unix.Statfs_t
	if info, err := reserve.Stat(); err == nil && info.Size() < reserveBytes && unix.Fstatfs(int(reserve.Fd()), &disk) == nil {
		_ = unix.Fallocate(int(reserve.Fd()), 0, 0, min(reserveBytes, (info.Size()+int64(disk.Bavail)*disk.Bsize)/2))
	}
}

// trimWithReserve is trim that works on a full disk too.
func (s *Store) trimWithReserve(quota Quota, now time.Time) (trimming, error) {
	defer s.fillReserve()
	done, err := s.trim(quota, now)
	if !lacksRoom(err) {
		return done, err
	}
	os.Remove(reservePath(s.path))
	// A log whose pages are in the database is written again from its start, and so needs no new room.
	checkpoint := func() { _, _ = s.db.Load().Exec("PRAGMA wal_checkpoint") }
	checkpoint()
	defer checkpoint()
	return s.trim(quota, now)
}
