// Package secrets finds what a server's configuration and its applications hold that is not known to
// be harmless, and picks the false value that stands in for each. Keys are found by libhp, in the worker.
package secrets

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/common/serverconf"
	"kipper/controller/common/wire"
	"kipper/controller/task/production"
	"kipper/decoy-images/honey"
	"kipper/redaction"
)

const (
	maxGenerations = 1024
	// The workers of one reload share a failed reading, and a later retry gets a new one.
	failureLifetime = 500 * time.Millisecond
)

// ErrTooMany means that a reading has kept none of its finds.
var ErrTooMany = errors.New("there are over 250,000 credentials and other values to replace\n" +
	"hint: keep fewer in the server's configuration and in [secrets], then reload the server; earlier ones count until the controller restarts")

// harmlessVariable says nothing that a decoy's own files do not.
var harmlessVariable = regexp.MustCompile(`^(PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|APACHE_(RUN|LOCK|LOG|PID)_[A-Z]+)=`)

// Finder finds one server's credentials. It forgets none, because workers that were started from
// an earlier configuration can still be running.
type Finder struct {
	server   *production.Server
	listed   config.Secrets
	patterns []*regexp.Regexp
	// lastGood is nil unless the last reading succeeded.
	lastGood       atomic.Pointer[stamps]
	contentVersion atomic.Int64

	mutex sync.Mutex // guards the rest
	known
	// These four are from the last reading. Passed names the variables that it hands to programs.
	around        surroundings
	roots, passed []string
	includes      *serverconf.Includes
	// began and ended are those of the last reading, and failure its error.
	began, ended time.Time
	failure      error
	failedFor    uint64
	// generations are those that a reading has covered.
	generations map[uint64]bool
	// found is what For last returned, and foundAt the count of edits then.
	found   Found
	foundAt int
}

// NewFinder makes a Finder.
func NewFinder(server *production.Server, listed config.Secrets, seed honey.Seed) *Finder {
	finder := &Finder{
		server: server, listed: listed, generations: map[uint64]bool{},
		known: known{seed: seed, index: map[string]int{}, routing: map[string]bool{}},
	}
	for _, pattern := range listed.Patterns {
		finder.patterns = append(finder.patterns, pattern.Compile())
	}
	return finder
}

// Read has the server read its configuration, and learns from that and from the files beside it.
func (f *Finder) Read() (*serverconf.Layout, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.read()
}

func (f *Finder) read() (layout *serverconf.Layout, err error) {
	f.began = time.Now()
	defer func() {
		if f.ended, f.failure = time.Now(), err; err == nil {
			f.lastGood.Store(f.stampsOf(layout.Config))
		} else {
			f.lastGood.Store(nil)
		}
	}()
	var configuration *serverconf.Config
	_ = f.home().Within(func() error {
		configuration = f.includes.Reread()
		return nil
	})
	if configuration == nil {
		if configuration, err = f.server.ReadConfig(); err != nil {
			return nil, err
		}
	}
	f.includes, layout = configuration.Includes, configuration.Layout()
	return layout, f.learn(func() error { return errors.Join(f.learnConfig(layout), f.learnFiles()) })
}

// learn is keep for a step that may find credentials which content could hold.
func (f *Finder) learn(step func() error) error {
	before := len(f.credentials)
	err := f.keep(step)
	if slices.ContainsFunc(f.credentials[before:], func(each Credential) bool { return each.Likely }) {
		f.contentVersion.Add(1)
	}
	return err
}

// keep keeps all of a step's finds, or none if they are too many: no later step could succeed then.
func (f *Finder) keep(step func() error) error {
	before := len(f.credentials)
	err := step()
	if len(f.credentials) > maxValues {
		f.forgetFrom(before)
		return errors.Join(err, ErrTooMany)
	}
	return err
}

// Credentials returns all that is known so far, and what the environment adds. That is NAME=value texts.
func (f *Finder) Credentials(environment ...string) []Credential {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.learnEnvironment(environment)
	if fault.Sabotaged("credentials") {
		return nil
	}
	return slices.Clone(f.credentials)
}

// ContentFilter reads the secrets' files again. It reads the configuration only if that has not yet
// been done and the server runs: the server's own check could disturb its start.
func (f *Finder) ContentFilter() (filter ContentFilter, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if generation, isDue := f.unreadGeneration(); isDue {
		err = f.readFor(generation, time.Now())
	} else {
		err = f.learn(f.learnFiles)
	}
	if !fault.Sabotaged("credentials") {
		filter = f.contentFilter()
	}
	filter.Version = f.ContentVersion()
	return filter, err
}

// unreadGeneration looks at the server's workers only while there is no good reading.
func (f *Finder) unreadGeneration() (generation uint64, isDue bool) {
	if f.lastGood.Load() != nil {
		return 0, false
	}
	return f.server.Running.Generation()
}

// ContentVersion is the Version that a ContentFilter would now have. It never waits.
func (f *Finder) ContentVersion() int { return int(f.contentVersion.Load()) }

// Found is what to remove from one worker's baseline.
type Found struct {
	redaction.Secrets
	// Texts holds a redaction.Texts. It is the same file until more is found, and closes once nothing refers to it.
	Texts *os.File
	// Honeytokens are those of its new texts that stand in for credentials.
	Honeytokens map[string]bool
}

// readFor makes sure that the configuration has been read since a generation began. One that had begun
// by the time given is meant. A worker with an older libhp has the generation 0, and so needs a reading of its own.
func (f *Finder) readFor(generation uint64, known time.Time) error {
	isShared := f.failure != nil && f.failedFor == generation && time.Since(f.ended) < failureLifetime
	if !f.began.After(known) && !isShared {
		_, _ = f.read()
	}
	if f.failure != nil {
		f.failedFor = generation
		return f.failure
	}
	if len(f.generations) >= maxGenerations {
		clear(f.generations)
	}
	f.generations[generation] = generation != 0
	return nil
}

// For returns what to remove from a worker's baseline. It reads the configuration once for each generation.
func (f *Finder) For(generation uint64, manifest *wire.Manifest) (Found, error) {
	asked := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if !f.generations[generation] {
		if err := f.readFor(generation, asked); err != nil {
			return Found{}, err
		}
	}

	removed := redaction.Secrets{Keys: manifest.Keys, Guessable: manifest.Guessable}
	var environment []string
	for _, variable := range manifest.Environment {
		if environment = append(environment, string(variable)); !harmlessVariable.Match(variable) && bytes.IndexByte(variable, '=') > 0 {
			removed.Erased = append(removed.Erased, append(slices.Clone(variable), 0))
		}
	}
	slices.SortStableFunc(removed.Erased, func(a, b []byte) int { return cmp.Compare(len(b), len(a)) })
	err := f.keep(func() error {
		f.learnEnvironment(environment)
		return nil
	})
	if err == nil {
		err = f.publish()
	}
	return Found{removed, f.found.Texts, f.found.Honeytokens}, err
}

// publish makes found anew, if anything has been learned since it was made.
func (f *Finder) publish() error {
	if f.found.Texts != nil && f.foundAt == f.edits {
		return nil
	}
	file, err := linux.Memfd("texts")
	if err != nil {
		return err
	}
	if !fault.Sabotaged("credentials") {
		_, err = file.Write(f.texts())
	}
	if err = errors.Join(err, linux.Seal(file)); err != nil {
		file.Close()
		return err
	}
	f.found, f.foundAt = Found{Texts: file, Honeytokens: map[string]bool{}}, f.edits
	for _, credential := range f.credentials {
		if credential.Likely {
			f.found.Honeytokens[credential.Honey] = true
		}
		if credential.Likely && credential.forms.lowerCase {
			f.found.Honeytokens[strings.ToLower(credential.Honey)] = true
		}
	}
	return nil
}
