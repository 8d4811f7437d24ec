// Package patches lists the honey-patches, from the manifest in each flaw's folder.
package patches

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"

	"github.com/pelletier/go-toml/v2"
)

// Servers are the web servers that have an adapter.
var Servers = []string{"nginx", "apache", "lighttpd"}

//go:embed */CVE-*/manifest.toml
var manifests embed.FS

// Patch is one manifest. Its ID and Server are the names of its folders.
type Patch struct {
	ID       string `toml:"-" json:"id"`
	Server   string `toml:"-" json:"server"`
	Summary  string `toml:"summary" json:"summary"`
	Affected string `toml:"affected" json:"affected"`
	Needs    string `toml:"needs" json:"needs"`
	Trigger  string `toml:"trigger" json:"trigger"`
	// Emulated means that the old code is gone, and the decoy only imitates its symptom.
	Emulated bool `toml:"emulated" json:"emulated"`
	// Probes reach the flaw on the demo site. LookAlikes are innocent, and must not.
	Probes     []Probe `toml:"probe" json:"probes"`
	LookAlikes []Probe `toml:"look_alike" json:"look_alikes"`
}

// Probe is a request, and the answers that it gets.
type Probe struct {
	// Request is the request line without its version, then any headers, one on each line.
	Request string `toml:"request" json:"request"`
	Body    string `toml:"body" json:"body,omitempty"`
	Fixed   Answer `toml:"fixed" json:"fixed"`
	Unfixed Answer `toml:"unfixed" json:"unfixed,omitzero"`
}

// Answer is a status, and a text that the answer holds. Status 0 is a close without an answer.
type Answer struct {
	Status int    `toml:"status" json:"status"`
	Holds  string `toml:"holds" json:"holds,omitempty"`
}

// All returns every patch, by server and then by ID.
var All = sync.OnceValue(func() (all []Patch) {
	names, _ := fs.Glob(manifests, "*/*/manifest.toml")
	for _, name := range names {
		folder := path.Dir(name)
		patch := Patch{ID: path.Base(folder), Server: path.Dir(folder)}
		text, _ := manifests.ReadFile(name)
		if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&patch); err != nil {
			panic(fmt.Sprintf("built with a bad manifest: %s: %v", name, err))
		}
		all = append(all, patch)
	}
	return all
})

// Find returns the patch with that ID.
func Find(id string) (Patch, bool) {
	i := slices.IndexFunc(All(), func(patch Patch) bool { return patch.ID == id })
	if i < 0 {
		return Patch{}, false
	}
	return All()[i], true
}
