package audit

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"kipper/controller/handoff"
	"kipper/controller/incident"
	"kipper/controller/linux"
	"kipper/controller/secrets"
	"kipper/controller/serverconf"
)

const (
	// Shorter configuration values, and shorter credentials in files, match by chance.
	minDistinctBytes = 8
	maxPlacesListed  = 8
)

// inspector searches what a decoy would receive. It reads no attacker's bytes, only its own.
type inspector struct {
	statements []serverconf.Statement

	mutex    sync.Mutex
	search   *search
	findings []Finding
	// inMemoryOnly are the findings too short to search files for.
	inMemoryOnly map[int]bool
	disclosed    map[Disclosure]bool
	handoffs     int
	err          error
}

func newInspector(statements []serverconf.Statement) *inspector {
	i := &inspector{statements: statements, search: newSearch(), inMemoryOnly: map[int]bool{}, disclosed: map[Disclosure]bool{}}
	for _, statement := range statements {
		i.addKeysOf(statement)
	}
	return i
}

// finding returns the id for a place.
func (i *inspector) finding(kind, place string) int {
	id := slices.IndexFunc(i.findings, func(f Finding) bool { return f.Kind == kind && f.Place == place })
	if id < 0 {
		id, i.findings = len(i.findings), append(i.findings, Finding{Kind: kind, Place: place, Survived: []string{}})
	}
	return id
}

func (i *inspector) addMarker(place string, forms ...[]byte) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	for _, form := range forms {
		i.search.add(i.finding("marker", place), form)
	}
}

func (i *inspector) addCredentials(credentials []secrets.Credential) {
	for _, credential := range credentials {
		id := i.finding("credential", credential.Place)
		i.search.addWhole(id, []byte(credential.Real))
		i.inMemoryOnly[id] = len(credential.Real) < minDistinctBytes
	}
}

// eachFile gives visit the content of every plain file below a directory.
func eachFile(dir *os.File, visit func(name string, content []byte)) error {
	files := os.DirFS(linux.PathOf(dir))
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (name == "proc" || name == "dev") {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		visit(name, content)
		return err
	})
}

func (i *inspector) inspect(shown handoff.Inspection) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	for _, key := range slices.Concat(shown.Secrets.Keys, shown.Secrets.Guessable) {
		i.addKey("the private keys and ticket keys that the worker had loaded", key)
	}
	note := func(err error) {
		if err != nil {
			i.err = fmt.Errorf("searching what the decoy would receive: %w", err)
		}
	}
	note(eachFile(shown.Raw, func(_ string, content []byte) {
		for id := range i.search.in(content) {
			i.findings[id].InRawDump = true
		}
	}))
	note(eachFile(shown.Images, func(name string, content []byte) {
		i.noteSurvivors("image "+name, content, nil)
		i.noteDisclosures(content)
	}))
	// Every decoy starts with the same files.
	if i.handoffs++; i.handoffs == 1 {
		note(eachFile(shown.Root, func(name string, content []byte) {
			i.noteSurvivors("file /"+incident.Printable([]byte(name)), content, i.inMemoryOnly)
		}))
	}
}

func (i *inspector) noteSurvivors(where string, content []byte, except map[int]bool) {
	for id := range i.search.in(content) {
		if places := &i.findings[id].Survived; !except[id] && !slices.Contains(*places, where) && len(*places) < maxPlacesListed {
			*places = append(*places, where)
		}
	}
}

func (i *inspector) noteDisclosures(content []byte) {
	for _, statement := range i.statements {
		disclosure := Disclosure{statement.Place(), statement.Directive()}
		if !i.disclosed[disclosure] && slices.ContainsFunc(statement.Words[1:], func(word string) bool {
			return len(word) >= minDistinctBytes && bytes.Contains(content, []byte(strings.TrimSuffix(word, ">")))
		}) {
			i.disclosed[disclosure] = true
		}
	}
}

func (i *inspector) count() int {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return i.handoffs
}

func (i *inspector) fill(report *Report) error {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	report.Findings, report.Handoffs, report.Disclosed = i.findings, i.handoffs, []Disclosure{}
	report.Leak = slices.ContainsFunc(i.findings, func(f Finding) bool { return len(f.Survived) > 0 })
	for _, statement := range i.statements {
		disclosure := Disclosure{statement.Place(), statement.Directive()}
		if i.disclosed[disclosure] {
			report.Disclosed = append(report.Disclosed, disclosure)
			delete(i.disclosed, disclosure)
		}
	}
	return i.err
}
