// Package layer builds the files that a server's decoys have: its snapshot, honey data and the admin's overlay.
package layer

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
	"kipper/controller/common/filetree"
	"kipper/controller/common/listing"
	"kipper/controller/common/paths"
	"kipper/controller/common/rootfs"
	"kipper/controller/task/production"
	"kipper/controller/task/secrets"
	"kipper/controller/task/snapshot"
	"kipper/decoy-images/honey"
)

const initPath = "/sbin/init"

// Recipe is what one server's decoys hold beyond the base image.
type Recipe struct {
	Settings *config.Config
	Server   *production.Server
	Seed     honey.Seed
	// Filter keeps the server's secrets out of every file.
	Filter secrets.ContentFilter
}

// Built describes a layer.
type Built struct {
	listing.Layer
	// Snapshot is when its snapshot was taken. It is zero if there was none.
	Snapshot time.Time
}

// Try builds the layer as the controller would, and discards it.
func (r Recipe) Try() error {
	scratch, err := os.MkdirTemp(r.Settings.StateDir, "trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	_, err = r.Build(filepath.Join(scratch, r.Server.Name))
	return err
}

// Build makes the layer at dir.
func (r Recipe) Build(dir string) (built Built, err error) {
	settings, filter := r.Settings, r.Filter
	accounts := filepath.Join(settings.Decoys.BaseImage, "etc", "passwd")
	if _, err := os.Stat(accounts); err != nil {
		return built, fmt.Errorf("decoys.base_image is not a root file system: %s: %w\n"+
			"hint: install kipper-decoy-root again, or run `sudo make` in Kipper's folder", accounts, errors.Unwrap(err))
	}
	init, err := os.Open(paths.DecoyInit())
	if err != nil {
		return built, err
	}
	defer init.Close()

	built = Built{Layer: listing.Layer{Dir: dir, Content: map[string]snapshot.Answer{}, Planted: map[string]bool{initPath: false}}}
	content := &contentWriter{Snapshot: &snapshot.Snapshot{}, server: r.Server, filter: filter, written: built.Content}
	// Decoys without content are less convincing, but far better than none.
	if taken, err := snapshot.Open(settings.SnapshotDir(r.Server.Name)); err == nil {
		defer taken.Close()
		if content.bodies, err = taken.Bodies(); err != nil {
			return built, err
		}
		defer content.bodies.Close()
		content.Snapshot, built.Snapshot = taken, taken.Taken
	} else if !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("decoys go without a snapshot", "server", r.Server.Name, "error", err)
	}
	if content.host, err = r.host(content.Roots); err != nil {
		return built, err
	}
	planted, err := r.honeyFiles(content.host, filter)
	if err != nil {
		return built, err
	}
	overlay := &overlayCopier{filter: filter, built: built}
	if r.Server.Overlay != "" {
		if overlay.source, err = os.OpenRoot(r.Server.Overlay); err != nil {
			return built, fmt.Errorf("the overlay for %s's decoys: %w", r.Server.Name, err)
		}
		defer overlay.source.Close()
	}

	return built, makeLayer(dir, []string{settings.Decoys.BaseImage}, func() error {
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
		if err := r.makeWritable(); err != nil {
			return err
		}
		return filetree.Copy(init, initPath, rootfs.Owner{})
	})
}

func isOutOfRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (r Recipe) host(roots []string) (honey.Host, error) {
	name, err := os.Hostname()
	firstRoot := slices.Concat(r.Server.Public, roots, []string{"/var/www/html"})[0]
	return honey.Host{
		Seed: r.Seed, Name: name, Now: time.Now(), AppDir: filepath.Dir(filepath.Clean(firstRoot)),
		Server:     honey.Account{Name: r.Server.User, UID: r.Server.UID, GID: r.Server.GID},
		ServerName: filepath.Base(r.Server.Executable),
	}, err
}

func (r Recipe) honeyFiles(host honey.Host, filter secrets.ContentFilter) ([]honey.File, error) {
	files := host.Files()
	for _, page := range r.Server.CachedPages {
		body, err := readPage(page.Page)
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

// readPage reads a page of honey content that the configuration names.
func readPage(path string) ([]byte, error) {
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
		if err := os.Chown(file.Path, owner.UID, owner.GID); err != nil {
			return err
		}
		return os.Chtimes(file.Path, file.Modified, file.Modified)
	case file.Append:
		existing, err := os.OpenFile(file.Path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = existing.WriteString(file.Content)
		if err = errors.Join(err, existing.Close()); err != nil {
			return err
		}
		return os.Chtimes(file.Path, file.Modified, file.Modified)
	}
	return filetree.Write(filetree.File{
		Path: file.Path, Mode: file.Mode, Owner: owner, Modified: file.Modified, Content: strings.NewReader(file.Content),
	}, rootfs.Owner{})
}

// makeWritable gives the server's user the folders that it writes in, with all that is in them.
func (r Recipe) makeWritable() error {
	dirs := append([]string{}, r.Server.Writable...)
	for _, page := range r.Server.CachedPages {
		dirs = append(dirs, page.Directory)
	}
	for _, backend := range r.Server.Backends {
		if filepath.IsAbs(backend.Address) && backend.Program != "" {
			dirs = append(dirs, filepath.Dir(backend.Address))
		}
	}
	for _, dir := range dirs {
		if err := rootfs.MkdirAll(dir, rootfs.Owner{}); err != nil {
			return err
		}
		if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return os.Lchown(path, r.Server.UID, r.Server.GID)
		}); err != nil {
			return err
		}
	}
	return nil
}
