// Package secrets finds what a server's configuration and its applications hold that is not known to
// be harmless, and picks the false value that stands in for each. Keys are found by libhp, in the worker.
package secrets

import (
	"errors"
	"regexp"
	"slices"

	"kipper/controller/common/config"
	"kipper/controller/common/fault"
	"kipper/controller/common/serverconf"
	"kipper/controller/task/production"
	"kipper/decoy-images/honey"
)

// ErrTooMany means that a reading has kept none of its finds.
var ErrTooMany = errors.New("there are over 250,000 credentials and other values to replace\n" +
	"hint: keep fewer in the server's configuration and in [secrets], then reload the server; earlier ones count until the controller restarts")

// Finder finds one server's credentials. It forgets none, because workers that were started from
// an earlier configuration can still be running. One goroutine at a time uses it.
type Finder struct {
	server   *production.Server
	listed   config.Secrets
	patterns []*regexp.Regexp

	known
	// These four are from the last reading. Passed names the variables that it hands to programs.
	around        surroundings
	roots, passed []string
	includes      *serverconf.Includes
	// contentVersion grows with the credentials that content could hold.
	contentVersion int
	hasRead        bool
}

// NewFinder makes a Finder.
func NewFinder(server *production.Server, listed config.Secrets, seed honey.Seed) *Finder {
	finder := &Finder{
		server: server, listed: listed,
		known: known{seed: seed, index: map[string]int{}, routing: map[string]bool{}},
	}
	for _, pattern := range listed.Patterns {
		finder.patterns = append(finder.patterns, pattern.Compile())
	}
	return finder
}

// Read has the server read its configuration, and learns from that and from the files beside it.
func (f *Finder) Read() (layout *serverconf.Layout, err error) {
	var configuration *serverconf.Config
	if kind := f.server.Kind(); f.includes != nil {
		_ = f.home().Within(func() error {
			configuration = kind.Reread(kind, f.includes)
			return nil
		})
	}
	if configuration == nil {
		if configuration, err = f.server.ReadConfig(); err != nil {
			return nil, err
		}
	}
	f.includes, layout = configuration.Includes, configuration.Layout()
	// Both go on after the other's failure, as a worker may hold what either finds.
	err = f.learn(func() error { return errors.Join(f.learnConfig(layout), f.learnFiles()) })
	f.hasRead = err == nil
	return layout, err
}

// HasRead reports whether its last Read succeeded.
func (f *Finder) HasRead() bool { return f.hasRead }

// learn is keep for a step that may find credentials which content could hold.
func (f *Finder) learn(step func() error) error {
	before := f.likely
	err := f.keep(step)
	if f.likely > before {
		f.contentVersion++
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
	f.learnEnvironment(environment)
	if fault.Sabotaged("credentials") {
		return nil
	}
	return slices.Clone(f.credentials)
}

// ContentFilter is for what is known so far.
func (f *Finder) ContentFilter() ContentFilter {
	if fault.Sabotaged("credentials") {
		return ContentFilter{}
	}
	return f.contentFilter()
}
