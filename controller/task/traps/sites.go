// Package traps works out where each trap is on, and publishes them for the workers and the lending helper.
package traps

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"kipper/controller/common/config"
	"kipper/controller/common/trap"
	"kipper/controller/task/snapshot"
)

// Unchecked is why a trap that could cover a page is off until a snapshot has been taken with it.
const Unchecked = "the sites have not been checked for it yet; run `kipper decoy build`"

// Sites returns a server's host names, with the one that stands for all others first, and the URLs of its real secrets.
func Sites(settings *config.Config, server string, traps []*trap.Trap) (sites []trap.Site, exposed []string) {
	var check snapshot.TrapCheck
	if taken, err := snapshot.Open(settings.SnapshotDir(server)); err == nil {
		check = taken.Traps
		taken.Close()
	}
	unchecked := map[string]string{}
	for _, each := range traps {
		if check.Lacks(each) {
			unchecked[each.ID] = Unchecked
		}
	}
	// A name that is not listed may lead to any site.
	byName := map[string][]*snapshot.TrapSite{"": check.Sites}
	for _, site := range check.Sites {
		exposed = append(exposed, site.Exposed...)
		for _, name := range site.Names {
			byName[name] = append(byName[name], site)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		site := merge(name, byName[name])
		maps.Copy(site.Off, unchecked)
		sites = append(sites, site)
	}
	return sites, exposed
}

// merge errs towards leaving a request alone, as a worker cannot tell sites of one name apart.
func merge(name string, named []*snapshot.TrapSite) trap.Site {
	merged := trap.Site{Name: name, Off: map[string]string{}}
	isCatchAll := func(site *snapshot.TrapSite) bool { return site.Missing == http.StatusOK }
	mayHavePages := func(site *snapshot.TrapSite) bool { return !isCatchAll(site) && site.Missing/100 != 3 }
	merged.AnswersAll = slices.ContainsFunc(named, isCatchAll) && !slices.ContainsFunc(named, mayHavePages)
	for _, site := range named {
		merged.Root = cmp.Or(merged.Root, site.Root)
		maps.Copy(merged.Off, site.Off)
	}
	return merged
}
