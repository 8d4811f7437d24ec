package decoy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/stamp"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/prepare"
)

// layer is a read-only folder that many decoys share, so that it costs them no memory. A server's
// layer lies on the base image, and on it a layer of the files that the server's workers map.
type layer struct {
	dir   string
	below *layer
	// base is what a server's layer was built on, and built what it holds.
	base  stamp.Stamp
	built prepare.Layer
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
		linux.CloseAll(l.built.Listing, l.built.StandIns)
		l.below.release()
	}
}

// lacks returns the files that the layer has no copy of, or a copy of another version.
func (l *layer) lacks(files calls.MappedFiles) (missing calls.MappedFiles) {
	for _, file := range files {
		if l.versions[file.Path] != file.Version {
			missing = append(missing, file)
		}
	}
	return missing
}

// copyLibraries names the files by the monitor's descriptors, as there can be more than one call carries.
func copyLibraries(ctx context.Context, files calls.MappedFiles, to calls.Libraries, decoys ...*os.File) error {
	for _, file := range files {
		to.Sources, to.Paths = append(to.Sources, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Content.Fd())), append(to.Paths, file.Path)
		to.Bytes += file.Size
	}
	if _, err := child.RunTask(ctx, calls.CopyLibraries, to, decoys...); err != nil {
		return fmt.Errorf("copying the server's libraries: %w", err)
	}
	return nil
}

func (p *Pool) newLayer() *layer {
	p.generation++
	return (&layer{dir: filepath.Join(p.dir, fmt.Sprint(p.generation)), versions: map[string]string{}}).use()
}

// replaceLibraries has later decoys built from a server's layer and the files.
func (p *Pool) replaceLibraries(content *layer, files calls.MappedFiles) error {
	next := p.newLayer()
	next.below = content.use()
	for _, file := range files {
		next.versions[file.Path] = file.Version
	}
	layer := calls.Libraries{Dir: next.dir, Below: []string{content.dir, p.Plan.Decoys.BaseImage}}
	if err := copyLibraries(context.Background(), files, layer); err != nil {
		next.release()
		return err
	}
	p.mutex.Lock()
	previous := p.libraries
	p.libraries = next
	p.mutex.Unlock()
	previous.release()
	p.Refill()
	return nil
}

// Rebuild makes the server's layer again from the snapshot and the overlay as they now are. If that fails, decoys keep
// the layer that they had.
func (p *Pool) Rebuild(ctx context.Context) (err error) {
	p.building.Lock()
	defer p.building.Unlock()
	content := p.newLayer()
	defer content.release()
	content.base = p.baseVersion()
	if content.built, err = p.prepare.BuildLayer(ctx, content.dir); err != nil {
		return err
	}
	return p.replaceLibraries(content, p.expected)
}

// Expect has later decoys built with those mapped files, and that template or none. Both must stay open until
// the next call has returned, even if this one fails.
func (p *Pool) Expect(files calls.MappedFiles, template *Template) (err error) {
	p.building.Lock()
	defer p.building.Unlock()
	p.priming.Lock()
	p.mutex.Lock()
	p.expected, p.template = files, template
	p.mutex.Unlock()
	p.priming.Unlock()
	// Without layers, the first Rebuild that succeeds takes the files up.
	if p.libraries != nil && len(p.libraries.lacks(files)) > 0 {
		err = p.replaceLibraries(p.libraries.below, files)
	}
	p.Refill()
	return err
}
