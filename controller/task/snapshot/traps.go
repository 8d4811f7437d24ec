package snapshot

// This file finds which traps would cover something real. It looks at what the crawl has reached, at
// the names of the sites' files, and at the paths of the traps' probes.

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/trap"
	"kipper/decoy-images/honey"
)

const (
	maxWalkedFiles = 500_000
	// Of a folder's files that one trap takes, this many are asked for.
	maxAskedFiles = 16
)

// TrapCheck is what a crawl has found of the traps.
type TrapCheck struct {
	// Checked has a digest of each trap, by its id.
	Checked map[string]string `json:"checked"`
	Sites   []*TrapSite       `json:"sites"`
}

// TrapSite is one site. Of one that the public does not reach, only the names are known.
type TrapSite struct {
	Names []string `json:"names"`
	Root  string   `json:"root,omitempty"`
	// Missing is its status for a page that it does not have.
	Missing int `json:"missing,omitempty"`
	// Off says why, by the ids of the traps that must be off there. Exposed are the URLs of real secrets.
	Off     map[string]string `json:"off,omitempty"`
	Exposed []string          `json:"exposed,omitempty"`
}

func digestOfTrap(of *trap.Trap) string {
	var covering []any
	for _, match := range of.Matches {
		if match.Covers() {
			covering = append(covering, match.Path, match.Method)
		}
	}
	if covering == nil {
		return ""
	}
	text, _ := json.Marshal([]any{covering, of.Probes, of.AlertIf})
	return digestOf(text)
}

// Lacks reports whether the trap could cover a page, and has not been checked as it now is.
func (c TrapCheck) Lacks(of *trap.Trap) bool {
	digest := digestOfTrap(of)
	return digest != "" && c.Checked[of.ID] != digest
}

// trapChecker's fields are only read while requests run.
type trapChecker struct {
	*crawl
	set *trap.Set
	// onDisk has the paths of the files that any trap takes, by their mounts.
	onDisk map[serverconf.Mount][]string
}

// traps passes over a bad file, which the controller and `kipper decoy build` report.
func (j Job) traps() *trap.Set {
	set, _ := trap.Compile(j.Settings, honey.Seed{})
	return set
}

func (c *crawl) checkTraps(ctx context.Context, layout *serverconf.Layout) error {
	set := c.traps()
	if len(set.Traps) == 0 {
		return nil
	}
	checker := trapChecker{c, set, map[serverconf.Mount][]string{}}
	check := TrapCheck{Checked: map[string]string{}}
	for _, each := range set.Traps {
		check.Checked[each.ID] = digestOfTrap(each)
	}
	found := map[*serverconf.Site]*TrapSite{}
	for _, site := range layout.Sites {
		found[site] = &TrapSite{Names: site.Names, Off: map[string]string{}}
		check.Sites = append(check.Sites, found[site])
	}
	for _, reached := range c.reached {
		for _, each := range set.Covering(reached.path) {
			found[reached.site].Off[each.ID] = "it serves " + reached.url(reached.uri)
		}
	}
	timed, cancel := context.WithTimeout(ctx, c.Settings.Snapshot.Time.Duration)
	defer cancel()
	for _, front := range c.fronts {
		checker.checkSite(timed, front, found[front.site])
	}
	c.result.Traps = check
	return context.Cause(ctx)
}

func (c trapChecker) walk(mount serverconf.Mount) (paths []string) {
	taken, files, top := map[*trap.Trap]int{}, 0, strings.TrimSuffix(mount.Folder, "/")+"/"
	_ = c.disk.home.Within(func() error {
		return filepath.WalkDir(top, func(file string, entry fs.DirEntry, err error) error {
			if files++; files > maxWalkedFiles {
				return fs.SkipAll
			} else if err != nil || entry.IsDir() {
				return nil
			}
			path := strings.TrimSuffix(mount.URL, "/") + "/" + strings.TrimPrefix(file, top)
			for _, each := range c.set.Covering(path) {
				if taken[each]++; taken[each] <= maxAskedFiles {
					paths = append(paths, path)
				}
			}
			return nil
		})
	})
	return paths
}

func (c trapChecker) pathsOf(site *serverconf.Site) (paths []string) {
	for _, each := range c.set.Traps {
		for _, probe := range each.Probes {
			if path := trap.RequestOf(probe).Path; len(c.set.Covering(path)) > 0 {
				paths = append(paths, path)
			}
		}
	}
	for _, mount := range site.Mounts {
		if _, isWalked := c.onDisk[mount]; !isWalked {
			c.onDisk[mount] = c.walk(mount)
		}
		paths = append(paths, c.onDisk[mount]...)
	}
	return serverconf.Unique(paths)
}

// finding is why the traps for a path must be off.
type finding struct {
	target
	why  string
	body []byte
}

func (c trapChecker) checkSite(ctx context.Context, front *origin, result *TrapSite) {
	result.Root = append(front.site.Roots(), "")[0]
	// If this fails, the others are compared with no answer.
	missing, _ := c.visitor.get(ctx, front, honey.MissingURI)
	result.Missing = missing.Status
	// Each request has its own error once the time is up.
	findings, _ := InParallel(context.Background(), c.pathsOf(front.site), func(_ context.Context, path string) (*finding, error) {
		return c.checkPath(ctx, target{front, (&url.URL{Path: path}).EscapedPath(), path}, missing), nil
	})
	for _, found := range slices.Backward(findings) {
		for _, each := range c.set.Covering(found.path) {
			result.Off[each.ID] = fmt.Sprintf(found.why, found.url(found.uri))
			if each.Exposes(found.body) {
				result.Exposed = append(result.Exposed, found.url(found.uri))
			}
		}
	}
}

func (c trapChecker) isScript(at target) (isScript bool) {
	_ = c.disk.home.Within(func() error {
		isScript = slices.ContainsFunc(candidates(at.site, at.path), func(file string) bool {
			entry, exists := c.disk.entry(file)
			return exists && !entry.Mode.IsDir() && fakeFor(entry) != ""
		})
		return nil
	})
	return isScript
}

func (c trapChecker) checkPath(ctx context.Context, at target, missing Response) *finding {
	switch {
	case c.isScript(at):
		// A request would run it.
		return &finding{target: at, why: "it has a script at %s"}
	case c.Server.Excludes(at.path):
		return &finding{target: at, why: "exclude keeps %s from being checked"}
	case ctx.Err() != nil:
		return &finding{target: at, why: "snapshot.time ran out before %s was checked"}
	}
	response, err := c.visitor.get(ctx, at.origin, at.uri)
	switch {
	case err != nil || hasFailed(response):
		return &finding{target: at, why: "%s gave no answer to go by"}
	case trap.IsNoPage(response.Status) || isSame(response, at, missing):
		return nil
	case response.Status != http.StatusOK:
		response.Body = nil
	}
	return &finding{at, "it serves %s", response.Body}
}

// isSame allows for a page that quotes the path which was asked for.
func isSame(response Response, at target, missing Response) bool {
	whole := func(of Response) []byte { return append([]byte(of.Header.Get("Location")), of.Body...) }
	quoted := func(path string) bool {
		return bytes.Equal(whole(response), bytes.ReplaceAll(whole(missing), []byte(honey.MissingURI[1:]), []byte(path[1:])))
	}
	return response.Status == missing.Status && (quoted(at.uri) || quoted(url.QueryEscape(at.path)[2:]))
}

func (c TrapCheck) report(say func(format string, arguments ...any)) {
	var notes []string
	for _, site := range c.Sites {
		for _, address := range site.Exposed {
			say("EXPOSED: anyone can fetch %s", address)
		}
		for id, why := range site.Off {
			notes = append(notes, fmt.Sprintf("the trap %s is off for one site: %s", id, why))
		}
	}
	slices.Sort(notes)
	for _, note := range notes[:min(len(notes), maxNotes)] {
		say("%s", note)
	}
	if len(notes) > maxNotes {
		say("%d more are off; `kipper patches show` says where", len(notes)-maxNotes)
	}
}
