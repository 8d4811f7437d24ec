package audit

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"kipper/controller/common/images"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/serverconf"
	"kipper/controller/monitor/handoff"
	"kipper/controller/task/secrets"
)

const (
	// Shorter values match by chance.
	minDistinctBytes = 8
	maxPlacesListed  = 8
	maxDisclosed     = 1000
)

// inspector searches what a decoy would receive. It reads no attacker's bytes, only its own.
type inspector struct {
	config *serverconf.Config

	mutex    sync.Mutex
	search   *search
	findings []Finding
	ids      map[[2]string]int
	// values are those that may be disclosed. valueSearch and disclosed know them by their index.
	values      []value
	valueSearch *search
	disclosed   map[int]bool
	files       siteFiles
	handoffs    int
	err         error
}

func newInspector(config *serverconf.Config) *inspector {
	i := &inspector{
		config: config, search: newSearch(), valueSearch: newSearch(),
		ids: map[[2]string]int{}, disclosed: map[int]bool{},
	}
	for _, statement := range config.Statements {
		i.addKeysOf(statement)
	}
	return i
}

// finding returns the id for a place.
func (i *inspector) finding(kind, place string) int {
	id, isKnown := i.ids[[2]string{kind, place}]
	if !isKnown {
		id, i.findings = len(i.findings), append(i.findings, Finding{Kind: kind, Place: place, Survived: []string{}})
		i.ids[[2]string{kind, place}] = id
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

// addCredentials searches for what the controller means to remove, and for the audit's own finds.
func (i *inspector) addCredentials(removed []secrets.Credential, harvested []value) {
	for _, credential := range removed {
		// A shorter one may be part of a path or a name that a decoy keeps.
		if credential.Likely && len(credential.Real) >= minDistinctBytes {
			i.search.addWhole(i.finding("credential", credential.Place), []byte(credential.Real))
		}
	}
	for _, each := range harvested {
		if each.isSecret {
			i.search.addWhole(i.finding("credential", each.place), []byte(each.text))
		} else {
			i.valueSearch.addWhole(len(i.values), []byte(each.text))
			i.values = append(i.values, each)
		}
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
	note := func(err error) {
		if err != nil {
			i.err = fmt.Errorf("searching what the decoy would receive: %w", err)
		}
	}
	manifest, err := images.Manifest(shown.Manifest)
	note(err)
	for _, key := range slices.Concat(manifest.GetKeys(), manifest.GetGuessable()) {
		i.addKey("the private keys and ticket keys that the worker had loaded", key)
	}
	note(eachFile(shown.Raw, func(_ string, content []byte) {
		for id := range i.search.in(content) {
			i.findings[id].InRawDump = true
		}
	}))
	note(eachFile(shown.Images, func(name string, content []byte) {
		i.noteSurvivors("image "+name, content)
		maps.Copy(i.disclosed, i.valueSearch.in(content))
	}))
	// Every decoy starts with the same files.
	if i.handoffs++; i.handoffs == 1 {
		note(eachFile(shown.Root, func(name string, content []byte) {
			i.noteSurvivors("file /"+incident.Printable([]byte(name)), content)
		}))
		i.files, err = listSiteFiles(shown)
		note(err)
	}
}

func (i *inspector) noteSurvivors(where string, content []byte) {
	for id := range i.search.in(content) {
		if places := &i.findings[id].Survived; !slices.Contains(*places, where) && len(*places) < maxPlacesListed {
			*places = append(*places, where)
		}
	}
}

// progress counts the hand-offs, and reports whether any raw dump has held another user's data.
// Without that, its absence from the images shows nothing.
func (i *inspector) progress() (handoffs int, hasMetMarker bool) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return i.handoffs, slices.ContainsFunc(i.findings, func(f Finding) bool { return f.Kind == "marker" && f.InRawDump })
}

func (i *inspector) fill(report *Report, showValues bool) (siteFiles, error) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	// What the raw dump did not hold proves least.
	weight := func(f Finding) int { return map[bool]int{true: 0, false: 1}[f.InRawDump || f.Kind != "credential"] }
	report.Findings = slices.SortedStableFunc(slices.Values(i.findings), func(a, b Finding) int { return weight(a) - weight(b) })
	report.Handoffs, report.Disclosed, report.DisclosedTotal = i.handoffs, []Disclosure{}, len(i.disclosed)
	shown := slices.SortedFunc(maps.Keys(i.disclosed), func(a, b int) int { return cmp.Or(i.values[b].suspicion-i.values[a].suspicion, a-b) })
	for _, id := range shown[:min(len(shown), maxDisclosed)] {
		each := i.values[id]
		report.Disclosed = append(report.Disclosed, Disclosure{each.place, each.directive, shownAs(each.text, showValues)})
	}
	return i.files, i.err
}
