package decoy

import (
	"os"
	"sync/atomic"

	"kipper/controller/rootfs"
	"kipper/controller/worker"
)

// libraries is a layer with the files that one generation of workers has mapped. All decoys of
// that generation share it, so they cost no memory each.
type libraries struct {
	dir      string
	versions map[string]string
	users    atomic.Int32
}

// buildLibraries returns a layer that has one user.
func buildLibraries(dir string, below []string, files worker.Files) (*libraries, error) {
	layer := &libraries{dir: dir, versions: map[string]string{}}
	layer.users.Store(1)
	for _, file := range files {
		layer.versions[file.Path] = file.Version
	}
	return layer, rootfs.BuildLayer(dir, below, func() error { return copyFiles(files, rootfs.Owner{}) })
}

func copyFiles(files worker.Files, root rootfs.Owner) error {
	for _, file := range files {
		if err := rootfs.Copy(file.Content, file.Path, root); err != nil {
			return err
		}
	}
	return nil
}

// lacks returns the files that the layer has no copy of, or a copy of another version.
func (l *libraries) lacks(files worker.Files) (missing worker.Files) {
	for _, file := range files {
		if l.versions[file.Path] != file.Version {
			missing = append(missing, file)
		}
	}
	return missing
}

func (l *libraries) release() {
	if l.users.Add(-1) == 0 {
		os.RemoveAll(l.dir)
	}
}
