// Package remember keeps the files that a visitor has left, and puts them into the fresh decoy of
// a later visit from the same source. Only plain files and folders are carried over.
package remember

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"kipper/controller/common/config"
	"kipper/controller/common/linux"
	"kipper/controller/common/rootfs"
)

// Limits beside the configured size for one source.
const (
	maxSources      = 64
	maxEntries      = 1024
	maxEntriesSeen  = 16 * maxEntries
	maxNameBytes    = 1024
	ipv6SourceBits  = 64
	archiveFileMode = 0o600
)

// Store is one server's folder of archives, one for each source.
type Store struct {
	dir      string
	keepFor  time.Duration
	maxBytes int64
}

// Open opens the store, and deletes what has expired.
func Open(settings *config.Config, server string) (*Store, error) {
	store := &Store{
		dir:     filepath.Join(settings.StateDir, "remembered", server),
		keepFor: settings.Decoys.Remember.Duration, maxBytes: int64(settings.Decoys.RememberMB) << 20,
	}
	if err := os.MkdirAll(store.dir, 0o700); err != nil {
		return nil, err
	}
	store.prune()
	return store, nil
}

func (s *Store) path(source netip.Addr) string {
	if source.Is6() {
		network, _ := source.Prefix(ipv6SourceBits)
		source = network.Addr()
	}
	return filepath.Join(s.dir, source.String()+".tar")
}

// prune deletes the archives that have expired, and the oldest beyond maxSources.
func (s *Store) prune() {
	entries, _ := os.ReadDir(s.dir)
	var archives []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			archives = append(archives, info)
		}
	}
	slices.SortFunc(archives, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, archive := range archives {
		if i >= maxSources || time.Since(archive.ModTime()) > s.keepFor {
			os.Remove(filepath.Join(s.dir, archive.Name()))
		}
	}
}

// Load returns what the source has left, or nil.
func (s *Store) Load(source netip.Addr) []byte {
	if info, err := os.Stat(s.path(source)); err != nil || time.Since(info.ModTime()) > s.keepFor {
		return nil
	}
	archive, _ := os.ReadFile(s.path(source))
	return archive
}

// Unpack writes an archive into a decoy, with no more rights than the server's user has there.
// What cannot be written is passed over, as are the paths in `mapped`.
func Unpack(archive []byte, root *os.File, user rootfs.Owner, mapped []string) error {
	return linux.InRoot(root, func() error {
		if err := linux.Become(user.UID, user.GID); err != nil {
			return err
		}
		entries := tar.NewReader(bytes.NewReader(archive))
		for {
			header, err := entries.Next()
			if err != nil {
				if errors.Is(err, io.EOF) {
					return nil
				}
				return err
			}
			path := filepath.Join("/", header.Name)
			if header.Typeflag == tar.TypeDir {
				_ = os.Mkdir(path, header.FileInfo().Mode().Perm()|0o700)
			} else if !slices.Contains(mapped, path) {
				_ = rootfs.Write(rootfs.File{
					Path: path, Mode: header.FileInfo().Mode(), Owner: user, Modified: header.ModTime, Content: entries,
				}, user)
			}
		}
	})
}

// Save archives the user's files in the writable layer of a decoy whose processes have all ended.
// `loaded` is what that decoy was given: if nothing has changed, another visit's files stay.
func (s *Store) Save(source netip.Addr, layer *os.File, user rootfs.Owner, loaded []byte) error {
	if s.keepFor == 0 {
		return nil
	}
	archive, files, err := s.pack(layer, user)
	if err != nil || bytes.Equal(archive, loaded) || (files == 0 && loaded == nil) {
		return err
	}
	defer s.prune()
	return renameio.WriteFile(s.path(source), archive, archiveFileMode)
}

func (s *Store) pack(layer *os.File, user rootfs.Owner) (archive []byte, files int, err error) {
	root, err := os.OpenRoot(linux.PathOf(layer))
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	var packed bytes.Buffer
	writer, room, seen, entries := tar.NewWriter(&packed), s.maxBytes, 0, 0
	err = fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, _ error) error {
		if seen++; seen > maxEntriesSeen || entries == maxEntries {
			return fs.SkipAll
		}
		if len(name) > maxNameBytes {
			return fs.SkipDir
		}
		info, err := root.Lstat(name)
		if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != user.UID || strings.ContainsRune(name, 0) {
			return nil
		}
		header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), Typeflag: tar.TypeDir}
		var content []byte
		if !info.IsDir() {
			// A sparse file counts by its length.
			if !info.Mode().IsRegular() || info.Size() > room {
				return nil
			}
			if content, err = root.ReadFile(name); err != nil {
				return nil
			}
			header.Typeflag, header.Size, header.ModTime = tar.TypeReg, int64(len(content)), info.ModTime().Truncate(time.Second)
			room, files = room-header.Size, files+1
		}
		entries++
		if err := writer.WriteHeader(header); err != nil {
			return err
		}
		_, err = writer.Write(content)
		return err
	})
	err = errors.Join(err, writer.Close())
	return packed.Bytes(), files, err
}
