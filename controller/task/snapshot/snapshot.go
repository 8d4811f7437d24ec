// Package snapshot records what a server's sites give an anonymous visitor. That is all of
// production's content that a decoy gets.
package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/config"
	"kipper/controller/common/listing"
)

const (
	format    = 1
	indexName = "index.json"
)

// Snapshot is one crawl's result. Its folder holds it as JSON, beside each body under its SHA-256.
type Snapshot struct {
	Format int       `json:"format"`
	Taken  time.Time `json:"taken"`
	// Settings changes with the settings that decide what is crawled.
	Settings string `json:"settings"`
	// Cut names the limit at which the crawl stopped, if it did.
	Cut     string   `json:"cut,omitempty"`
	Roots   []string `json:"roots"`
	Folders []Entry  `json:"folders"`
	Files   []File   `json:"files"`
	Pages   []Page   `json:"pages"`
	// Aliases maps each other name that a site's pages are asked for by to the one that they are kept under.
	Aliases map[string]string `json:"aliases"`
	Traps   TrapCheck         `json:"traps,omitzero"`

	dir  string
	lock *os.File
}

// Answer is what a visitor got.
type Answer = listing.Answer

// Entry is a file or folder of a decoy's. Whoever else owns it in production, root does there.
type Entry struct {
	Path         string      `json:"path"`
	Mode         fs.FileMode `json:"mode"`
	ServersUser  bool        `json:"servers_user,omitempty"`
	ServersGroup bool        `json:"servers_group,omitempty"`
	Modified     time.Time   `json:"modified"`
}

// File holds an answer's body, or else is made up.
type File struct {
	Entry
	Answer
	// Fake is the kind of a file that is made up. See honey.Host.Fake.
	Fake string `json:"fake,omitempty"`
	// Listed marks one that nothing links to, and that `public` brought in.
	Listed bool `json:"listed,omitempty"`
	// isGuess marks one whose body is not production's file, but may be what a filter made of it.
	isGuess bool
}

// Page is an answer that no file gives, so that a stand-in or a false script must.
type Page struct {
	Answer
	Header http.Header `json:"header"`
	Keys   []Key       `json:"keys"`
}

// Key is a request as a back end sees it.
type Key struct {
	Host string `json:"host"`
	URI  string `json:"uri"`
}

// digestOf is the name of a body.
func digestOf(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

func settingsOf(server config.Server) string {
	return digestOf(fmt.Appendf(nil, "%q", [][]string{server.Public, server.Exclude, server.Start, server.Listeners}))
}

func lock(path string, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Open reads the snapshot in dir. No build replaces it until it is closed. Without one, the error is fs.ErrNotExist.
func Open(dir string) (*Snapshot, error) {
	reading, err := lock(dir+".read", unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	opened := &Snapshot{dir: dir, lock: reading}
	text, err := os.ReadFile(filepath.Join(dir, indexName))
	if err == nil && (json.Unmarshal(text, opened) != nil || opened.Format != format) {
		err = fmt.Errorf("the snapshot in %s is damaged, or is a later version's\nhint: run `kipper decoy build`", dir)
	}
	if err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}

// Close lets a build replace it.
func (s *Snapshot) Close() { s.lock.Close() }

// Bodies opens the folder in which each answer's Body names a file.
func (s *Snapshot) Bodies() (*os.Root, error) { return os.OpenRoot(s.dir) }

func (s *Snapshot) addBody(body []byte) (digest string, err error) {
	digest = digestOf(body)
	return digest, os.WriteFile(filepath.Join(s.dir, digest), body, 0o600)
}

// replace puts a new snapshot in the place of the last one, in one step.
func (s *Snapshot) replace(dir string) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(s.dir, indexName), text, 0o600); err != nil {
		return err
	}
	replacing, err := lock(dir+".read", unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer replacing.Close()
	if err := unix.Syncfs(int(replacing.Fd())); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, s.dir, unix.AT_FDCWD, dir, unix.RENAME_EXCHANGE); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return os.Rename(s.dir, dir)
}
