package snapshot

// This file makes a document root look like its application's. A name that no link gives away gets
// there only if it is one that all such applications have.

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
	"kipper/decoy-images/honey"
)

var (
	usualScripts = strings.Fields(`index.php wp-activate.php wp-blog-header.php wp-comments-post.php wp-cron.php wp-links-opml.php
		wp-load.php wp-login.php wp-mail.php wp-settings.php wp-signup.php wp-trackback.php xmlrpc.php wp-admin/index.php
		wp-admin/admin-ajax.php wp-content/index.php wp-content/plugins/index.php wp-content/themes/index.php`)
	usualFolder = regexp.MustCompile(`^(wp-(admin|content|includes)|uploads?|cache|te?mp|files|media|images|img|assets|static|storage|` +
		`logs?|data|var|sessions|plugins|themes|upgrade|languages|sites|default|20\d\d|0\d|1[012])$`)
	rewriting = regexp.MustCompile(`(?im)^\s*RewriteRule\s+\S+\s+"?/?index\.php`)
)

const maxUsualDepth = 4

// applicationURIs are those that any visitor of the site's application knows.
func (d disk) applicationURIs(site *serverconf.Site) (uris []string) {
	_ = d.home.Within(func() error {
		for _, root := range site.Roots() {
			if _, isWordPress := d.entry(filepath.Join(root, "wp-load.php")); isWordPress {
				uris = []string{"/wp-login.php", "/wp-admin/"}
			}
		}
		return nil
	})
	return uris
}

// fakes are the false files for one document root.
func (d disk) fakes(root string) (files []File) {
	add := func(path, kind string) {
		if entry, exists := d.entry(filepath.Join(root, path)); exists && !entry.Mode.IsDir() {
			files = append(files, File{Entry: entry.readable(), Fake: kind})
		}
	}
	for _, name := range usualScripts {
		add(name, honey.PHPScript)
	}
	for _, folder := range []string{".", ".."} {
		add(folder+"/wp-config.php", honey.WordPressSettings)
		add(folder+"/.env", honey.Dotenv)
	}
	if rules, _ := serverconf.ReadFile(filepath.Join(root, ".htaccess")); rewriting.Match(rules) {
		add(".htaccess", honey.FrontController)
	}
	return files
}

func (d disk) usualFolders(dir string, depth int) (paths []string) {
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		if path := filepath.Join(dir, child.Name()); child.IsDir() && depth < maxUsualDepth && usualFolder.MatchString(child.Name()) {
			paths = append(append(paths, path), d.usualFolders(path, depth+1)...)
		}
	}
	return paths
}

// complete adds the false files to those that were fetched, and lists the folders, each before its children.
func (d disk) complete(sites []*serverconf.Site, fetched map[string]File, named []string) (files []File, folders []Entry) {
	isMount := map[string]bool{}
	for _, site := range sites {
		for _, mount := range site.Mounts {
			// The configuration shows an alias's folder anyway, and some flaws climb out through it.
			isMount[mount.Folder], named = true, append(named, mount.Folder)
		}
		for _, root := range site.Roots() {
			named = append(named, d.usualFolders(root, 0)...)
			for _, fake := range d.fakes(root) {
				if fetched[fake.Path].Path == "" {
					fetched[fake.Path] = fake
				}
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(fetched)) {
		files, named = append(files, fetched[path]), append(named, filepath.Dir(path))
	}
	// Folders above the sites' own stay as the base image has them.
	wanted := map[string]bool{}
	for _, path := range serverconf.Unique(named) {
		var chain []string
		for ; path != "/" && !d.server.Excludes(path); path = filepath.Dir(path) {
			chain = append(chain, path)
			if isMount[path] {
				for _, each := range chain {
					wanted[each] = true
				}
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		if entry, exists := d.entry(path); exists && entry.Mode.IsDir() {
			folders = append(folders, entry)
		}
	}
	return files, folders
}
