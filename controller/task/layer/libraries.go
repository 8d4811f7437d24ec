package layer

import (
	"os"

	"kipper/controller/common/calls"
	"kipper/controller/common/filetree"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/rootfs"
)

// CopyLibraries answers calls.CopyLibraries.
func CopyLibraries(call ipc.Call, libraries calls.Libraries) (ipc.None, error) {
	var sources []*os.File
	for _, source := range libraries.Sources {
		file, err := os.Open(source)
		if err != nil {
			return ipc.None{}, err
		}
		defer file.Close()
		sources = append(sources, file)
	}
	copyAll := func() error {
		for i, source := range sources {
			if err := filetree.Copy(source, libraries.Paths[i], rootfs.Owner{UID: libraries.RootUID, GID: libraries.RootUID}); err != nil {
				return err
			}
		}
		return nil
	}
	if libraries.Dir != "" {
		return ipc.None{}, makeLayer(libraries.Dir, libraries.Below, copyAll)
	}
	root, writable := call.Files[0], call.Files[1]
	return ipc.None{}, exempt(writable, uint64(len(sources)), libraries.Bytes, func() error { return linux.InRoot(root, copyAll) })
}
