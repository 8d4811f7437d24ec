// Package catalogue lists honey-patches and traps together, with what the settings make of each.
package catalogue

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"kipper/controller/common/config"
	"kipper/controller/common/trap"
	"kipper/controller/task/seed"
	"kipper/controller/task/traps"
	"kipper/patches"
)

// AnyServer is a trap's server.
const AnyServer = "any"

// Entry is one of them. State is empty unless the configuration has its server.
type Entry struct {
	patches.Patch
	Kind   string `json:"kind"`
	State  string `json:"state,omitempty"`
	Reason string `json:"reason,omitempty"`
	// The rest is a trap's. A match that has no answer, or whose application the host lacks, is only recorded.
	Matches []trap.Match `json:"matches,omitempty"`
	Off     []Off        `json:"off,omitempty"`
	// Applications are those of its matches that the host pretends to have. Only root can tell.
	Applications []string `json:"applications,omitempty"`
}

// Off is a site where a trap is off. An empty one stands for every name that the server's configuration lacks.
type Off struct {
	Server string `json:"server"`
	Site   string `json:"site"`
	Reason string `json:"reason"`
}

// IsTrap tells it from a honey-patch that is built into a server.
func (e Entry) IsTrap() bool { return e.Server == AnyServer }

// IsLentBehindProxy is false if a cache could keep the answer to each of its probes for a real page.
func (e Entry) IsLentBehindProxy() bool {
	isUncached := func(probe patches.Probe) bool {
		return !strings.HasPrefix(probe.Request, "GET ") && !strings.HasPrefix(probe.Request, "HEAD ")
	}
	return e.Replayable && (e.PathIsProbe || slices.ContainsFunc(e.Probes, isUncached))
}

// IsFor reports whether that server can have it.
func (e Entry) IsFor(server string) bool { return e.IsTrap() || e.Server == server }

// Catalogue has the honey-patches first.
type Catalogue struct {
	Entries []Entry
	// offBySite has why traps are off, by their ids, for each name of each server's sites.
	offBySite map[[2]string]map[string]string
}

// Read returns what it could read, even with an error.
func Read(settings *config.Config) (Catalogue, error) {
	all := Catalogue{offBySite: map[[2]string]map[string]string{}}
	for _, patch := range patches.All() {
		_, isConfigured := settings.Server(patch.Server)
		all.add(Entry{Patch: patch, Kind: "patch"}, isConfigured, settings.WhyDisabled(patch))
	}
	loaded, problems := trap.Load(settings.Traps)
	off, applications := all.readSites(settings, loaded), Applications(settings, loaded)
	slices.SortFunc(loaded, func(a, b *trap.Trap) int { return strings.Compare(a.ID, b.ID) })
	for _, each := range loaded {
		entry := entryOf(each, applications)
		reason := settings.WhyDisabled(entry.Patch)
		if !settings.Traps.Enabled {
			reason = "traps.enabled is false"
		} else if reason == "" {
			entry.Off = off[each.ID]
		}
		all.add(entry, len(settings.Servers) > 0, reason)
	}
	return all, errors.Join(problems...)
}

func (c *Catalogue) add(entry Entry, isConfigured bool, whyDisabled string) {
	if isConfigured && whyDisabled != "" {
		entry.State, entry.Reason = "disabled", whyDisabled
	} else if isConfigured {
		entry.State = "enabled"
	}
	c.Entries = append(c.Entries, entry)
}

// readSites returns where traps are off, by their ids. Only root can read the snapshots.
func (c *Catalogue) readSites(settings *config.Config, loaded []*trap.Trap) map[string][]Off {
	off := map[string][]Off{}
	for i := 0; i < len(settings.Servers) && os.Geteuid() == 0; i++ {
		server := settings.Servers[i].Name
		sites, _ := traps.Sites(settings, server, loaded)
		for _, site := range sites {
			c.offBySite[[2]string{server, site.Name}] = site.Off
			for id, reason := range site.Off {
				off[id] = append(off[id], Off{server, site.Name, reason})
			}
		}
	}
	return off
}

// Applications are those that the host pretends to have, if that is settled yet.
func Applications(settings *config.Config, loaded []*trap.Trap) []string {
	if len(settings.Servers) > 0 && seed.Exists(seed.Paths(settings.StateDir)[0]) {
		if found, err := seed.Load(settings.StateDir); err == nil {
			return trap.Chosen(settings.Traps, loaded, found)
		}
	}
	return settings.Traps.Applications
}

func entryOf(of *trap.Trap, applications []string) Entry {
	entry := Entry{Kind: "trap", Matches: of.Matches, Patch: patches.Patch{
		ID: of.ID, Server: AnyServer, Summary: of.Summary, Probes: of.Probes, LookAlikes: of.LookAlikes, Replayable: true, PathIsProbe: true,
		Needs: "Nothing", Trigger: "A request that one of its matches takes", Honey: "Its matches' answers",
	}}
	_ = entry.Affected.UnmarshalText([]byte("any"))
	for _, match := range of.Matches {
		entry.PathIsProbe = entry.PathIsProbe && match.ByPath()
		if slices.Contains(applications, match.Application) && !slices.Contains(entry.Applications, match.Application) {
			entry.Applications = append(entry.Applications, match.Application)
		}
	}
	return entry
}

// Find takes an id in any case.
func (c Catalogue) Find(id string) (Entry, error) {
	for _, isIt := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		if at := slices.IndexFunc(c.Entries, func(entry Entry) bool { return isIt(entry.ID, id) }); at >= 0 {
			return c.Entries[at], nil
		}
	}
	return Entry{}, fmt.Errorf("there is no honey-patch or trap %q\nhint: `kipper patches list` names them", id)
}

// WhyOff says why a request with that Host header cannot set the entry off, or nothing.
func (c Catalogue) WhyOff(entry Entry, server, host string) string {
	off, isNamed := c.offBySite[[2]string{server, strings.ToLower(host)}]
	if !isNamed {
		off = c.offBySite[[2]string{server, ""}]
	}
	if entry.Reason == "" && off[entry.ID] != "" {
		return "it is off for this site: " + off[entry.ID]
	}
	return entry.Reason
}
