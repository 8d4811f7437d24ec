package secrets

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/images"
	"kipper/controller/common/listing"
	"kipper/controller/common/serverconf"
	"kipper/controller/common/stamp"
	"kipper/redaction"
)

// This file is the task that the monitor runs. Between two runs, what is known lies in a file in memory.

// saved is a Finder's state.
type saved struct {
	Credentials            []Credential
	Routing, SiteNames     map[string]bool
	Folders, Roots, Passed []string
	Includes               *serverconf.Includes
	Edits, ContentVersion  int
}

// Restore takes up what an earlier Search has saved. An empty file holds nothing.
func (f *Finder) Restore(file *os.File) error {
	state, err := listing.Read[saved](file)
	if errors.Is(err, io.EOF) {
		return nil
	}
	f.credentials, f.edits, f.contentVersion = state.Credentials, state.Edits, state.ContentVersion
	f.around, f.roots, f.passed, f.includes = surroundings{state.SiteNames, state.Folders}, state.Roots, state.Passed, state.Includes
	maps.Copy(f.routing, state.Routing)
	for i, credential := range f.credentials {
		f.index[credential.Real] = i
	}
	return err
}

// Search answers calls.FindSecrets. What it has learned is saved even if it then fails.
func (f *Finder) Search(readConfig bool, files []*os.File) (finds calls.Finds, err error) {
	if err := f.Restore(files[0]); err != nil {
		return finds, err
	}
	forWorker := len(files) > 2
	if readConfig {
		var layout *serverconf.Layout
		if layout, err = f.Read(); err == nil {
			finds.Config, finds.Listed = f.stampsOf(layout.Config)
		}
	} else if !forWorker {
		err = f.learn(f.learnFiles)
	}
	if err == nil && forWorker {
		err = f.publish(files[2], files[3], files[4])
	}
	saveErr := listing.Write(files[1], saved{
		f.credentials, f.routing, f.around.siteNames, f.around.folders, f.roots, f.passed, f.includes, f.edits, f.contentVersion,
	})
	finds.Edits, finds.ContentVersion = f.edits, f.contentVersion
	finds.Saved, finds.TooMany = saveErr == nil, errors.Is(err, ErrTooMany)
	return finds, cmp.Or(err, saveErr)
}

// publish learns from a worker's environment. It then writes what to replace in that one's memory,
// and which of the new texts stand in for credentials.
func (f *Finder) publish(workers, texts, honeytokens *os.File) error {
	manifest, err := images.Manifest(workers)
	if err != nil {
		return err
	}
	images.Wipe(manifest)
	var environment []string
	for _, variable := range manifest.Environment {
		environment = append(environment, string(variable))
	}
	if err := f.keep(func() error {
		f.learnEnvironment(environment)
		return nil
	}); err != nil || fault.Sabotaged("credentials") {
		return err
	}
	var tokens []redaction.Substitution
	for _, credential := range f.credentials {
		if credential.Likely {
			tokens = append(tokens, redaction.Substitution{Old: []byte(credential.Honey)})
		}
		if credential.Likely && credential.Forms.LowerCase {
			tokens = append(tokens, redaction.Substitution{Old: []byte(strings.ToLower(credential.Honey))})
		}
	}
	if _, err := honeytokens.Write(redaction.NewTexts(tokens)); err != nil {
		return err
	}
	_, err = texts.Write(f.texts())
	return err
}

// stampsOf covers the files' folders too, so that a new include shows.
func (f *Finder) stampsOf(configuration *serverconf.Config) (config, listed stamp.Set) {
	config, listed = stamp.Set{}, stamp.Set{}
	for _, path := range f.listed.Files {
		listed[path] = stamp.Of(path)
	}
	if f.home().Within(func() error {
		// lighttpd's dump does not say which files it came from, so Debian's usual ones stand for them.
		usual, _ := filepath.Glob(filepath.Join(filepath.Dir(configuration.Files[0]), "conf-enabled", "*"))
		for _, path := range append(usual, configuration.Files...) {
			folder := filepath.Dir(path)
			config[path], config[folder] = stamp.Of(path), stamp.Of(folder)
		}
		return nil
	}) != nil {
		return nil, nil
	}
	return config, listed
}
