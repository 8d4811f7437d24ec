package decoy

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/paths"
	"kipper/controller/common/rootfs"
	"kipper/controller/task/production"
	"kipper/controller/task/secrets"
	"kipper/controller/task/snapshot"
	"kipper/decoy-images/honey"
)

const initPath = "/sbin/init"

// Site is what one server's decoys hold beyond the base image.
type Site struct {
	Server *production.Server
	Seed   honey.Seed
	// No file may hold one of the server's Secrets.
	Secrets *secrets.Finder
}

// Built describes a site's layer.
type Built struct {
	Dir     string
	Content Content
	// Planted has the files that were made up, or came from the overlay. True marks one that is bait,
	// and not only there to make pages work.
	Planted map[string]bool
	// Snapshot is when its snapshot was taken. It is zero if there was none.
	Snapshot time.Time
	// filterVersion is that of the filter which it passed.
	filterVersion int
}

// Build makes the site's layer at dir.
func (s Site) Build(dir string, settings *config.Config) (built Built, err error) {
	if _, err := versionOfBase(settings.Decoys.BaseImage); err != nil {
		return built, err
	}
	filter, err := s.Secrets.ContentFilter()
	if err != nil {
		return built, err
	}
	init, err := os.Open(paths.DecoyInit())
	if err != nil {
		return built, err
	}
	defer init.Close()

	built = Built{Dir: dir, Content: Content{}, Planted: map[string]bool{initPath: false}, filterVersion: filter.Version}
	content := &contentWriter{Snapshot: &snapshot.Snapshot{}, server: s.Server, filter: filter, written: built.Content}
	// Decoys without content are less convincing, but far better than none.
	if taken, err := snapshot.Open(settings.SnapshotDir(s.Server.Name)); err == nil {
		defer taken.Close()
		if content.bodies, err = taken.Bodies(); err != nil {
			return built, err
		}
		defer content.bodies.Close()
		content.Snapshot, built.Snapshot = taken, taken.Taken
	} else if !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("decoys go without a snapshot", "server", s.Server.Name, "error", err)
	}
	if content.host, err = s.host(content.Roots); err != nil {
		return built, err
	}
	planted, err := s.honeyFiles(content.host, filter)
	if err != nil {
		return built, err
	}
	overlay := &overlayCopier{filter: filter, built: built}
	if s.Server.Overlay != "" {
		if overlay.source, err = os.OpenRoot(s.Server.Overlay); err != nil {
			return built, fmt.Errorf("the overlay for %s's decoys: %w", s.Server.Name, err)
		}
		defer overlay.source.Close()
	}

	return built, rootfs.BuildLayer(dir, []string{settings.Decoys.BaseImage}, func() error {
		for _, file := range planted {
			if err := plant(file); err != nil {
				return err
			}
			built.Planted[file.Path] = !file.Mode.IsDir() && !strings.HasPrefix(file.Path, honey.PagesDir)
		}
		if err := content.write(built.Planted); err != nil {
			return err
		}
		if overlay.source != nil {
			if err := overlay.copyAll(); err != nil {
				return err
			}
		}
		return errors.Join(s.makeWritable(), rootfs.Copy(init, initPath, rootfs.Owner{}))
	})
}

func isOutOfRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (s Site) host(roots []string) (honey.Host, error) {
	name, err := os.Hostname()
	firstRoot := slices.Concat(s.Server.Public, roots, []string{"/var/www/html"})[0]
	return honey.Host{
		Seed: s.Seed, Name: name, Now: time.Now(), AppDir: filepath.Dir(filepath.Clean(firstRoot)),
		Server:     honey.Account{Name: s.Server.User, UID: s.Server.UID, GID: s.Server.GID},
		ServerName: filepath.Base(s.Server.Executable),
	}, err
}

func (s Site) honeyFiles(host honey.Host, filter secrets.ContentFilter) ([]honey.File, error) {
	files := host.Files()
	for _, page := range s.Server.CachedPages {
		body, err := ReadPage(page.Page)
		if err != nil {
			return nil, err
		}
		filter.ReplaceGenerated(body)
		if secret := filter.SecretIn(body); secret != "" {
			return nil, fmt.Errorf("the cached page %s holds %s", page.Page, secret)
		}
		files = append(files, host.NginxCacheEntry(page.Directory, page.Levels, page.Key, body))
	}
	for _, path := range []string{"/etc/debian_version", "/usr/lib/os-release"} {
		release, err := os.ReadFile(path)
		if info, statErr := os.Stat(path); err == nil && statErr == nil {
			files = append(files, honey.File{Path: path, Mode: 0o644, Modified: info.ModTime(), Content: string(release)})
		}
	}
	return files, nil
}

// ReadPage reads a page of honey content that the configuration names.
func ReadPage(path string) ([]byte, error) {
	const maxPageBytes = 1 << 20
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxPageBytes) {
		return nil, fmt.Errorf("the page %s is not a plain file of at most 1 MiB", path)
	}
	return os.ReadFile(path)
}

func plant(file honey.File) error {
	owner := rootfs.Owner{UID: file.Owner.UID, GID: file.Owner.GID}
	switch {
	case file.Mode.IsDir():
		return errors.Join(os.Chown(file.Path, owner.UID, owner.GID), os.Chtimes(file.Path, file.Modified, file.Modified))
	case file.Append:
		existing, err := os.OpenFile(file.Path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = existing.WriteString(file.Content)
		return errors.Join(err, existing.Close(), os.Chtimes(file.Path, file.Modified, file.Modified))
	}
	return rootfs.Write(rootfs.File{
		Path: file.Path, Mode: file.Mode, Owner: owner, Modified: file.Modified, Content: strings.NewReader(file.Content),
	}, rootfs.Owner{})
}

// makeWritable gives the server's user the folders that it writes in, with all that is in them.
func (s Site) makeWritable() error {
	dirs := append([]string{}, s.Server.Writable...)
	for _, page := range s.Server.CachedPages {
		dirs = append(dirs, page.Directory)
	}
	for _, backend := range s.Server.Backends {
		if filepath.IsAbs(backend.Address) && backend.Program != "" {
			dirs = append(dirs, filepath.Dir(backend.Address))
		}
	}
	for _, dir := range dirs {
		if err := rootfs.MkdirAll(dir, rootfs.Owner{}); err != nil {
			return err
		}
		if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, s.Server.UID, s.Server.GID))
		}); err != nil {
			return err
		}
	}
	return nil
}
