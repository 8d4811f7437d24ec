// Package secrets finds a server's credentials without their being listed, and picks the honey
// credential that stands in for each. Keys are found by libhp, in the worker.
package secrets

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"kipper/controller/config"
	"kipper/controller/residence"
	"kipper/controller/serverconf"
	"kipper/controller/wire"
	"kipper/decoy-images/honey"
	"kipper/redaction"
)

const (
	maxCredentials     = 4096
	maxCredentialBytes = 4096
)

// ErrTooMany means that a scan has kept none of its finds.
var ErrTooMany = errors.New("there are over 4,096 credentials\n" +
	"hint: keep fewer in the server's configuration and in [secrets], then reload the server; earlier ones count until the controller restarts")

// harmlessVariable says nothing that a decoy's own files do not.
var harmlessVariable = regexp.MustCompile(`^(PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|APACHE_(RUN|LOCK|LOG|PID)_[A-Z]+)=`)

// Credential is a real value, where it was found, and what a decoy has in its place.
type Credential struct {
	Real, Honey, Place string
}

// Finder finds one server's credentials. It forgets none, because workers that were started from
// an earlier configuration can still be running.
type Finder struct {
	server config.Server
	listed config.Secrets
	seed   honey.Seed
	// lastGood is nil unless the last scan succeeded.
	lastGood atomic.Pointer[stamps]

	mutex sync.Mutex
	found []Credential
	known map[string]bool
}

// NewFinder makes a Finder.
func NewFinder(server config.Server, listed config.Secrets, seed honey.Seed) *Finder {
	return &Finder{server: server, listed: listed, seed: seed, known: map[string]bool{}}
}

func (f *Finder) add(place string, values ...string) {
	for _, value := range values {
		if len(value) >= minBytes && len(value) <= maxCredentialBytes && !f.known[value] {
			f.known[value] = true
			f.found = append(f.found, Credential{value, f.seed.Imitate(value), place})
		}
	}
}

func (f *Finder) addMatches(place, text string) {
	for _, pattern := range f.listed.Patterns {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			f.add(place, match[min(1, len(match)-1)])
		}
	}
}

func (f *Finder) addAssignment(place, text string) {
	name, value, _ := strings.Cut(text, "=")
	f.add(place, named(name, value)...)
	f.addMatches(place, text)
}

// addFile takes each line of a file as a credential, or its value if it is like NAME=value.
func (f *Finder) addFile(path string) error {
	text, err := serverconf.ReadFile(path)
	for number, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		if match := assignment.FindStringSubmatch(line); match != nil {
			line = strings.Trim(match[1], `"'`)
		}
		if !strings.HasPrefix(line, "#") {
			f.add(fmt.Sprintf("%s:%d", path, number+1), line)
		}
	}
	return err
}

var assignment = regexp.MustCompile(`^(?:export\s+)?[A-Za-z_]\w*\s*=\s*([^=\s].*)$`)

// Scan reads the server's configuration and the admin's list, and returns all that is known,
// longest first: one credential can be part of another. Environment is NAME=value texts.
func (f *Finder) Scan(environment [][]byte) ([]Credential, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	before := len(f.found)
	var statements []serverconf.Statement
	err := residence.Residence(f.server.Container).Within(func() (err error) {
		statements, err = serverconf.Read(f.server.Name, f.server.ConfigFile)
		return err
	})
	if missing, _ := errors.AsType[*fs.PathError](err); errors.Is(err, fs.ErrNotExist) && missing != nil && missing.Path == f.server.ConfigFile {
		err = fmt.Errorf("%w\nhint: set config_file in [[server]]", err)
	}
	for _, statement := range statements {
		f.add(statement.Place(), inStatement(f.server.Name, statement)...)
		f.addMatches(statement.Place(), strings.Join(statement.Words, " "))
	}
	for i, value := range f.listed.Values {
		f.add(fmt.Sprintf("secrets.values[%d]", i), value)
	}
	for _, path := range f.listed.Files {
		if failure := f.addFile(path); failure != nil {
			err = errors.Join(err, fmt.Errorf("secrets.files: %w", failure))
		}
	}
	for _, variable := range environment {
		name, _, _ := bytes.Cut(variable, []byte("="))
		f.addAssignment(fmt.Sprintf("the environment variable %s", name), string(variable))
	}
	if len(f.found) > maxCredentials {
		// Or else no later scan could succeed.
		for _, credential := range f.found[before:] {
			delete(f.known, credential.Real)
		}
		f.found, err = f.found[:before], errors.Join(err, ErrTooMany)
	}
	if err == nil {
		f.lastGood.Store(f.stampsOf(statements))
	} else {
		f.lastGood.Store(nil)
	}
	return slices.SortedStableFunc(slices.Values(f.found), func(a, b Credential) int {
		return cmp.Compare(len(b.Real), len(a.Real))
	}), err
}

// For returns what to remove from the baseline that has this manifest.
func (f *Finder) For(manifest *wire.Manifest) (redaction.Secrets, error) {
	found := redaction.Secrets{Keys: manifest.Keys, Guessable: manifest.Guessable}
	for _, variable := range manifest.Environment {
		if !harmlessVariable.Match(variable) && bytes.IndexByte(variable, '=') > 0 {
			found.Erased = append(found.Erased, append(slices.Clone(variable), 0))
		}
	}
	slices.SortStableFunc(found.Erased, func(a, b []byte) int { return cmp.Compare(len(b), len(a)) })
	credentials, err := f.Scan(manifest.Environment)
	for _, credential := range credentials {
		found.Texts = append(found.Texts, redaction.Substitution{Old: []byte(credential.Real), New: []byte(credential.Honey)})
	}
	return found, err
}
