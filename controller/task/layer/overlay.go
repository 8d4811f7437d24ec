package layer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"kipper/controller/common/filetree"
	"kipper/controller/common/rootfs"
	"kipper/controller/task/secrets"
)

// Limits of the admin's own honey data.
const (
	maxOverlayFiles = 200_000
	maxOverlayBytes = 4 << 30
	maxFileBytes    = 256 << 20
)

// overlayCopier copies the overlay into a layer, which is its root.
type overlayCopier struct {
	// source was opened before the host's files went out of sight.
	source       *os.Root
	filter       secrets.ContentFilter
	built        Built
	files, bytes int64
}

func (o *overlayCopier) copyAll() error {
	return fs.WalkDir(o.source.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil {
			err = o.copyEntry(name, entry.Type())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(o.source.Name(), name), err)
		}
		return nil
	})
}

func (o *overlayCopier) copyEntry(name string, kind fs.FileMode) error {
	target := filepath.Join("/", name)
	if o.files++; o.files > maxOverlayFiles {
		return errors.New("the overlay has over 200,000 files")
	}
	delete(o.built.Content, target)
	o.built.Planted[target] = kind.IsRegular()
	switch {
	case kind.IsDir():
		return rootfs.MkdirAll(target, rootfs.Owner{})
	case kind&fs.ModeSymlink != 0:
		// Copied as a link, it leads to the decoy's own file and never to the host's.
		link, err := o.source.Readlink(name)
		if err != nil {
			return err
		}
		os.Remove(target)
		return os.Symlink(link, target)
	case !kind.IsRegular():
		return nil
	}

	source, err := o.source.Open(name)
	if err != nil {
		return err
	}
	defer source.Close()
	content, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	info, statErr := source.Stat()
	if err = errors.Join(err, statErr); err != nil {
		return err
	}
	if o.bytes += int64(len(content)); len(content) > maxFileBytes || o.bytes > maxOverlayBytes {
		return errors.New("the file is over 256 MiB, or the overlay over 4 GiB")
	}
	// A private key may stay: here it is honey data.
	if secret := o.filter.CredentialIn(content); secret != "" {
		return fmt.Errorf("this file holds %s, and every byte of a decoy can be read\nhint: keep only false data in the overlay", secret)
	}
	// Root owns the copy, and it is there to be read.
	mode := info.Mode() | 0o044
	return filetree.Write(filetree.File{Path: target, Mode: mode, Modified: info.ModTime(), Content: bytes.NewReader(content)}, rootfs.Owner{})
}
