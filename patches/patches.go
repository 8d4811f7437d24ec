// Package patches lists the honey-patches, from the manifest in each flaw's folder.
package patches

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
)

//go:embed */CVE-*/manifest.toml
var manifests embed.FS

//go:embed traps/*.toml
var trapFiles embed.FS

// Traps has the file of each trap that is shipped.
var Traps, _ = fs.Sub(trapFiles, "traps")

// Servers are the web servers that have a honey-patch.
var Servers, _ = fs.Glob(manifests, "*")

// Patch is one manifest. Its ID and Server are the names of its folders.
type Patch struct {
	ID       string   `toml:"-" json:"id"`
	Server   string   `toml:"-" json:"server"`
	Summary  string   `toml:"summary" json:"summary"`
	Affected Versions `toml:"affected" json:"affected"`
	Needs    string   `toml:"needs" json:"needs"`
	Trigger  string   `toml:"trigger" json:"trigger"`
	// Honey is the false data that the decoy needs for the unfixed answers.
	Honey string `toml:"honey" json:"honey"`
	// Setting is a regular expression that finds what the flaw needs in a server's configuration.
	// Its first group is the path that stands there where the demo site has Prefix.
	Setting string `toml:"setting" json:"setting,omitempty"`
	Prefix  string `toml:"prefix" json:"prefix,omitempty"`
	// Emulated means that the old code is gone, and the decoy only imitates its symptom.
	Emulated bool `toml:"emulated" json:"emulated"`
	// PathIsProbe means that the path alone sets it off, so a cache that stores a lent answer harms no real page.
	PathIsProbe bool `toml:"path_is_probe" json:"path_is_probe"`
	// Replayable is false if a copy of the request would not show the flaw. Such a probe is never lent.
	Replayable bool `toml:"replayable" json:"replayable"`
	// Probes reach the flaw on the demo site. LookAlikes are innocent, and must not.
	Probes     []Probe `toml:"probe" json:"probes"`
	LookAlikes []Probe `toml:"look_alike" json:"look_alikes"`
}

// Probe is a request, and the answers that it gets.
type Probe struct {
	// Request is the request line without its version, then any headers, one on each line.
	Request string `toml:"request" json:"request"`
	Body    string `toml:"body" json:"body,omitempty"`
	// Closes means that the decoy answers nothing more on the connection.
	Closes  bool   `toml:"closes" json:"closes,omitempty"`
	Fixed   Answer `toml:"fixed" json:"fixed,omitzero"`
	Unfixed Answer `toml:"unfixed" json:"unfixed,omitzero"`
}

// Answer is a status, and texts that the answer holds and lacks. Status 0 is a close without an answer.
type Answer struct {
	Status int    `toml:"status" json:"status"`
	Holds  string `toml:"holds" json:"holds,omitempty"`
	Lacks  string `toml:"lacks" json:"lacks,omitempty"`
	// expected keeps a probe's close in the JSON, which leaves out an answer that is not stated.
	expected bool
}

// A manifest writes padding as {TEXT*COUNT}.
var repetition = regexp.MustCompile(`\{([^{}*\s]+)\*(\d{1,4})\}`)

func expand(text string) string {
	return repetition.ReplaceAllStringFunc(text, func(match string) string {
		parts := repetition.FindStringSubmatch(match)
		count, _ := strconv.Atoi(parts[2])
		return strings.Repeat(parts[1], count)
	})
}

func (p *Patch) read(manifest []byte) error {
	// Some editors save with a byte order mark, or with CRLF, which would end up in the requests.
	manifest = bytes.ReplaceAll(bytes.TrimPrefix(manifest, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	if err := toml.NewDecoder(bytes.NewReader(manifest)).DisallowUnknownFields().Decode(p); err != nil {
		return err
	}
	for _, probes := range [][]Probe{p.Probes, p.LookAlikes} {
		for i := range probes {
			probes[i].Request, probes[i].Body = expand(probes[i].Request), expand(probes[i].Body)
			probes[i].Fixed.expected = true
		}
	}
	for i := range p.Probes {
		p.Probes[i].Unfixed.expected = true
	}
	_, err := regexp.Compile(p.Setting)
	return err
}

// All returns every patch, by server and then by ID.
var All = sync.OnceValue(func() (all []Patch) {
	names, _ := fs.Glob(manifests, "*/*/manifest.toml")
	for _, name := range names {
		folder := path.Dir(name)
		patch := Patch{ID: path.Base(folder), Server: path.Dir(folder), Replayable: true}
		text, _ := manifests.ReadFile(name)
		if err := patch.read(text); err != nil {
			panic(fmt.Sprintf("built with a bad manifest: %s: %v", name, err))
		}
		all = append(all, patch)
	}
	return all
})

// Of returns one server's patches.
func Of(server string) []Patch {
	return slices.DeleteFunc(slices.Clone(All()), func(patch Patch) bool { return patch.Server != server })
}

// Find returns the patch with that ID.
func Find(id string) (Patch, bool) {
	i := slices.IndexFunc(All(), func(patch Patch) bool { return patch.ID == id })
	if i < 0 {
		return Patch{}, false
	}
	return All()[i], true
}
