package decoy

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"kipper/controller/common/rootfs"
	"kipper/controller/monitor/worker"
)

// layer is a read-only folder that many decoys share, so that it costs them no memory. A site's
// layer lies on the base image, and on it a layer of the files that the server's workers map.
type layer struct {
	dir   string
	below *layer
	// base is what a site's layer was built on, and built what it holds.
	base  baseVersion
	built Built
	// versions are those of the mapped files in it.
	versions map[string]string
	users    atomic.Int32
}

func (l *layer) use() *layer {
	l.users.Add(1)
	return l
}

func (l *layer) release() {
	if l != nil && l.users.Add(-1) == 0 {
		os.RemoveAll(l.dir)
		l.below.release()
	}
}

// lacks returns the files that the layer has no copy of, or a copy of another version.
func (l *layer) lacks(files worker.Files) (missing worker.Files) {
	for _, file := range files {
		if l.versions[file.Path] != file.Version {
			missing = append(missing, file)
		}
	}
	return missing
}

func copyFiles(files worker.Files, root rootfs.Owner) error {
	for _, file := range files {
		if err := rootfs.Copy(file.Content, file.Path, root); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pool) newLayer() *layer {
	p.generation++
	return (&layer{dir: filepath.Join(p.dir, fmt.Sprint(p.generation)), versions: map[string]string{}}).use()
}

// replaceLibraries has later decoys built from the site and the files.
func (p *Pool) replaceLibraries(site *layer, files worker.Files) error {
	next := p.newLayer()
	next.below = site.use()
	for _, file := range files {
		next.versions[file.Path] = file.Version
	}
	below := []string{site.dir, p.Config.Decoys.BaseImage}
	if err := rootfs.BuildLayer(next.dir, below, func() error { return copyFiles(files, rootfs.Owner{}) }); err != nil {
		next.release()
		return fmt.Errorf("copying the server's libraries: %w", err)
	}
	p.mutex.Lock()
	previous := p.libraries
	p.libraries = next
	p.mutex.Unlock()
	previous.release()
	p.Refill()
	return nil
}

// Rebuild makes the site's layer again from the snapshot and the overlay as they now are. If that fails, decoys keep
// the layer that they had.
func (p *Pool) Rebuild() (err error) {
	p.building.Lock()
	defer p.building.Unlock()
	site := p.newLayer()
	defer site.release()
	if site.base, err = versionOfBase(p.Config.Decoys.BaseImage); err != nil {
		return err
	}
	if site.built, err = p.site.Build(site.dir, p.Config); err != nil {
		return err
	}
	return p.replaceLibraries(site, p.expected)
}

// Expect has later decoys built with a worker's mapped files, if it is the newest worker.
func (p *Pool) Expect(files worker.Files, workerStarted time.Time) error {
	p.building.Lock()
	defer p.building.Unlock()
	if workerStarted.Before(p.newest) || (p.libraries != nil && len(p.libraries.lacks(files)) == 0) {
		return nil
	}
	kept, err := files.Reopen()
	if err != nil {
		return err
	}
	// Without layers, the first Rebuild that succeeds takes the files up.
	if p.libraries != nil {
		err = p.replaceLibraries(p.libraries.below, kept)
	}
	if err != nil {
		kept.Close()
		return err
	}
	p.expected.Close()
	p.expected, p.newest = kept, workerStarted
	return nil
}
