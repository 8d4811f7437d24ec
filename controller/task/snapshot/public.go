package snapshot

// This file takes in the folders of `public`, whose files need no link.

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/fault"
	"kipper/controller/common/serverconf"
)

const maxListedFiles = 200_000

// neverAsked are not even requested: a request would run a script, and a server that hands out the
// others does so by mistake. This list only narrows; what makes a file public is the server's answer.
var neverAsked = regexp.MustCompile(`(?i)^[.#]|~$|backup|\.(php\d?|phtml|sql)([._-]|$)|[._-]db\.\w+$|` +
	`\.(inc|f?cgi|pl|py|rb|sh|shtml|aspx?|jsp|ini|conf|env|db|sqlite3?|log|bak|old|orig|save|swp|dump|wpress)$`)

func (c *crawl) addListed(ctx context.Context) error {
	var entries []Entry
	if err := c.disk.home.Within(func() (err error) {
		for i := 0; err == nil && i < len(c.Server.Public); i++ {
			entries, err = c.list(entries, filepath.Clean(c.Server.Public[i]))
		}
		return err
	}); err != nil {
		return err
	}
	files, err := InParallel(ctx, entries, c.fetchListed)
	for _, file := range files {
		c.files[file.Path] = *file
	}
	return err
}

func (c *crawl) list(entries []Entry, top string) ([]Entry, error) {
	err := filepath.WalkDir(top+"/", func(path string, child fs.DirEntry, err error) error {
		if path == top+"/" && err != nil {
			return fmt.Errorf("public: %w", err)
		} else if path == top+"/" || err != nil {
			return nil
		}
		isPassedOver := neverAsked.MatchString(child.Name()) && child.Name() != ".well-known"
		if child.IsDir() && (isPassedOver || c.Server.Excludes(path)) {
			return fs.SkipDir
		}
		entry, exists := c.disk.entry(path)
		switch {
		case !exists || entry.Mode.IsDir() || c.Server.Excludes(path) || c.hasFile(path):
		case isPassedOver || fakeFor(entry) != "":
			c.notHanded++
		case len(entries) == maxListedFiles:
			return limitError("200,000 files in `public`")
		default:
			entries = append(entries, entry)
		}
		return nil
	})
	return entries, err
}

// targetsOf lists the URLs that may lead to a file. If no site's folder holds it, its folder may be a root that depends on the request.
func (c *crawl) targetsOf(path string) (targets []target) {
	add := func(front *origin, mounts []serverconf.Mount) {
		for _, mount := range mounts {
			if rest, isUnder := strings.CutPrefix(path, strings.TrimSuffix(mount.Folder, "/")+"/"); isUnder {
				link := url.URL{Path: strings.TrimSuffix(mount.URL, "/") + "/" + rest}
				targets = append(targets, target{front, link.EscapedPath(), link.Path})
			}
		}
	}
	for _, front := range c.fronts {
		add(front, front.site.Mounts)
	}
	for i := 0; len(targets) == 0 && i < len(c.Server.Public); i++ {
		for _, front := range c.fronts {
			add(front, []serverconf.Mount{{URL: "/", Folder: filepath.Clean(c.Server.Public[i])}})
		}
	}
	return targets
}

func (c *crawl) fetchListed(ctx context.Context, entry Entry) (*File, error) {
	targets := c.targetsOf(entry.Path)
	if slices.ContainsFunc(targets, func(each target) bool { return c.Server.Excludes(each.path) }) {
		return nil, nil
	}
	for _, from := range targets {
		response := c.fetch(ctx, from)
		if response == nil {
			return nil, nil
		}
		isHanded := false
		_ = c.disk.home.Within(func() error {
			if fault.Sabotaged("snapshot") {
				response.Body, _ = serverconf.ReadFile(entry.Path)
				response.Status = http.StatusOK
			}
			isHanded = response.Status == http.StatusOK && holds(entry.Path, response.Body)
			return nil
		})
		if !isHanded {
			continue
		}
		answer, err := c.keep(from, response, entry.Path)
		if answer == nil || err != nil {
			return nil, err
		}
		return &File{Entry: entry.readable(), Answer: *answer, Listed: true}, nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.notHanded++
	return nil, nil
}
