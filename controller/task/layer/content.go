package layer

// This file lays a snapshot into a server's layer. It runs with that layer as its root.

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kipper/controller/common/filetree"
	"kipper/controller/common/rootfs"
	"kipper/controller/task/production"
	"kipper/controller/task/secrets"
	"kipper/controller/task/snapshot"
	"kipper/decoy-images/honey"
)

type contentWriter struct {
	*snapshot.Snapshot
	bodies  *os.Root
	server  *production.Server
	host    honey.Host
	filter  secrets.ContentFilter
	written map[string]snapshot.Answer
}

// write passes over what it cannot place, such as a file where the base image has a folder. A full disk is an error.
func (w *contentWriter) write(planted map[string]bool) (err error) {
	note := func(path string, failure error) {
		if isOutOfRoom(failure) {
			err = failure
		} else if failure != nil {
			slog.Warn("a decoy goes without a file of the snapshot's", "path", path, "error", failure)
		}
	}
	for _, file := range w.Files {
		note(file.Path, w.writeFile(file))
		if file.Fake != "" {
			planted[file.Path] = file.Fake == honey.WordPressSettings || file.Fake == honey.Dotenv
		}
	}
	for _, page := range w.Pages {
		note(page.URL, w.writePage(page))
	}
	for alias, host := range w.Aliases {
		note(alias, os.Symlink(honey.PageName(host), filepath.Join(honey.PagesDir, honey.PageName(alias))))
	}
	// Last, as writing in a folder changes its time.
	for _, folder := range w.Folders {
		if !w.server.Excludes(folder.Path) {
			note(folder.Path, w.writeFolder(folder))
		}
	}
	return err
}

func (w *contentWriter) owner(entry snapshot.Entry) (owner rootfs.Owner) {
	if entry.ServersUser {
		owner.UID = w.server.UID
	}
	if entry.ServersGroup {
		owner.GID = w.server.GID
	}
	return owner
}

// body returns nil if the answer may not be in a decoy. Settings and credentials can be newer than the snapshot.
func (w *contentWriter) body(answer snapshot.Answer) (io.Reader, error) {
	if link, err := url.Parse(answer.URL); err != nil || (link.Path != honey.MissingURI && w.server.Excludes(link.Path)) {
		return nil, err
	}
	body, err := w.bodies.ReadFile(answer.Body)
	if err != nil {
		return nil, err
	}
	if secret := w.filter.CredentialIn(body); secret != "" {
		return nil, errors.New("it holds " + secret)
	}
	return bytes.NewReader(body), nil
}

func (w *contentWriter) writeFile(file snapshot.File) (err error) {
	isStillListed := slices.ContainsFunc(w.server.Public, func(dir string) bool {
		return strings.HasPrefix(file.Path, strings.TrimSuffix(filepath.Clean(dir), "/")+"/")
	})
	if w.server.Excludes(file.Path) || (file.Listed && !isStillListed) {
		return nil
	}
	var content io.Reader
	if file.Fake != "" {
		content = strings.NewReader(w.host.Fake(file.Fake))
	} else if content, err = w.body(file.Answer); content == nil {
		return err
	} else {
		w.written[file.Path] = file.Answer
	}
	return filetree.Write(filetree.File{Path: file.Path, Mode: file.Mode, Owner: w.owner(file.Entry), Modified: file.Modified, Content: content}, rootfs.Owner{})
}

func (w *contentWriter) writePage(page snapshot.Page) error {
	body, err := w.body(page.Answer)
	if body == nil {
		return err
	}
	head := honey.PageHead(page.Status, page.Header)
	if secret := w.filter.CredentialIn(head.Bytes()); secret != "" {
		return errors.New("a header holds " + secret)
	}
	var first string
	for _, key := range page.Keys {
		path := filepath.Join(honey.PagesDir, honey.PageName(key.Host), honey.PageName(key.URI))
		if w.written[path] = page.Answer; first == "" {
			first, err = path, filetree.Write(filetree.File{Path: path, Mode: 0o644, Modified: w.Taken, Content: io.MultiReader(head, body)}, rootfs.Owner{})
		} else if err = rootfs.MkdirAll(filepath.Dir(path), rootfs.Owner{}); err == nil {
			err = os.Link(first, path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *contentWriter) writeFolder(folder snapshot.Entry) error {
	if err := rootfs.MkdirAll(folder.Path, rootfs.Owner{}); err != nil {
		return err
	}
	owner := w.owner(folder)
	if err := os.Chown(folder.Path, owner.UID, owner.GID); err != nil {
		return err
	}
	if err := os.Chmod(folder.Path, folder.Mode&^fs.ModeDir); err != nil {
		return err
	}
	return os.Chtimes(folder.Path, folder.Modified, folder.Modified)
}
