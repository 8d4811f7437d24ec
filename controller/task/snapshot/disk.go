package snapshot

// This file finds where on disk a decoy's server will look for an answer. It takes from production's
// files their place, mode and time, and compares their bytes. It never copies any.

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/serverhost"
	"kipper/controller/task/production"
	"kipper/decoy-images/honey"
)

// disk is production's files, as the server's user sees them.
type disk struct {
	home   serverhost.Host
	server *production.Server
	groups []string
}

func newDisk(server *production.Server) disk {
	view := disk{home: serverhost.Host(server.Container), server: server}
	if account, err := user.Lookup(server.User); err == nil {
		view.groups, _ = account.GroupIds()
	}
	return view
}

// entry describes what is at a path, if anything is. The server has one group in a decoy, which stands for all of its own.
func (d disk) entry(path string) (_ Entry, exists bool) {
	info, err := os.Stat(path)
	if err != nil || !utf8.ValidString(path) || !(info.IsDir() || info.Mode().IsRegular()) {
		return Entry{}, false
	}
	owner := info.Sys().(*syscall.Stat_t)
	return Entry{
		Path: path, Mode: info.Mode() & (fs.ModeDir | fs.ModePerm | fs.ModeSticky), Modified: info.ModTime().UTC(),
		ServersUser:  int(owner.Uid) == d.server.UID,
		ServersGroup: int(owner.Gid) == d.server.GID || slices.Contains(d.groups, strconv.Itoa(int(owner.Gid))),
	}, true
}

// readable gives the server's user a file that production's could read only by an access list. The mode stays.
func (e Entry) readable() Entry {
	mayRead := fs.FileMode(0o004)
	if e.ServersGroup {
		mayRead = 0o040
	}
	e.ServersUser = e.ServersUser || e.Mode&mayRead == 0
	return e
}

func holds(path string, body []byte) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(body)) {
		return false
	}
	content := make([]byte, len(body))
	_, err = io.ReadFull(file, content)
	return err == nil && bytes.Equal(content, body)
}

// candidates are the paths that a URL's path may map to, by the longest prefix first.
func candidates(site *serverconf.Site, urlPath string) (paths []string) {
	mounts := slices.SortedStableFunc(slices.Values(site.Mounts), func(a, b serverconf.Mount) int { return len(b.URL) - len(a.URL) })
	for _, mount := range mounts {
		if rest, isUnder := strings.CutPrefix(urlPath, mount.URL); isUnder {
			paths = append(paths, filepath.Join(mount.Folder, filepath.Clean("/"+rest)))
		}
	}
	return paths
}

// onDisk is what a decoy's files need, to give an answer.
type onDisk struct {
	file   *File
	folder string
	// isStatic means that the file alone gives the answer.
	isStatic bool
}

var (
	phpName = regexp.MustCompile(`(?i)\.(php\d?|phtml)$`)
	cgiName = regexp.MustCompile(`(?i)\.(f?cgi|pl|py|rb|sh)$|/cgi-bin/`)
)

// fakeFor is the kind of false script that takes a file's place, if it is a script.
func fakeFor(entry Entry) string {
	switch {
	case phpName.MatchString(entry.Path):
		return honey.PHPScript
	case cgiName.MatchString(entry.Path):
		return honey.CGIScript
	}
	return ""
}

func (d disk) lookAt(from target, response *Response) (found onDisk) {
	_ = d.home.Within(func() error {
		found = d.find(from, response)
		return nil
	})
	return found
}

func (d disk) find(from target, response *Response) (found onDisk) {
	var paths []string
	for _, path := range candidates(from.site, from.path) {
		if entry, exists := d.entry(path); !exists || !entry.Mode.IsDir() {
			paths = append(paths, path, path+".html")
			continue
		}
		// Without its .htaccess, a decoy's server would list a folder that production's refuses.
		_, hasRules := d.entry(filepath.Join(path, ".htaccess"))
		if found.folder == "" && response.Status != http.StatusNotFound && (response.Status < http.StatusBadRequest || !hasRules) {
			found.folder = path
		}
		for _, index := range from.site.Indexes {
			paths = append(paths, filepath.Join(path, filepath.Clean("/"+index)))
		}
	}
	// A page for errors, or the one page of an application that runs in the browser, answers for other URLs too.
	var shared []string
	for _, uri := range append([]string{"/index.html"}, from.site.ErrorPages...) {
		shared = append(shared, candidates(from.site, uri)...)
	}
	for i, path := range slices.Concat(paths, shared) {
		// Any empty file would match an empty answer.
		isTelling := len(response.Body) > 0 || (i < len(paths) && response.Status == http.StatusOK)
		if entry, exists := d.entry(path); exists && isTelling && holds(path, response.Body) {
			found.file = &File{Entry: entry.readable()}
			found.isStatic = i < len(paths) && response.Status == http.StatusOK && fakeFor(entry) == ""
			return found
		}
	}
	// No file has these bytes, so a script has made them, or a filter has changed a file's.
	for _, path := range paths {
		entry, exists := d.entry(path)
		if !exists || entry.Mode.IsDir() || response.Status == http.StatusNotFound {
			continue
		}
		if fake := fakeFor(entry); fake != "" || response.Status == http.StatusOK {
			found.file = &File{Entry: entry.readable(), Fake: fake, isGuess: fake == ""}
		}
		break
	}
	return found
}
