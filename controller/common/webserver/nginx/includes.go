package nginx

// nginx's dump says only which files it read, and takes as long as a reload does. Most reloads
// change what is in those files and not which they are, so they need no new one.

import (
	"path/filepath"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"

	"github.com/bmatcuk/doublestar/v4"
)

// reread returns nil if only a new dump can say which files count: a pattern is new,
// or the disk has other files for it than nginx read.
func reread(kind *serverconf.Kind, i *serverconf.Includes) *serverconf.Config {
	config, holds := &serverconf.Config{Server: kind, Files: []string{i.Main}, Base: i.Base, Includes: i}, true
	checked := map[string]bool{}
	err := readFiles(config, func(pattern string) []string {
		files, isKnown := i.Files[pattern]
		if !checked[pattern] {
			checked[pattern], holds = true, holds && isKnown && slices.Equal(files, onDisk(pattern))
		}
		return files
	})
	if err != nil || !holds || len(config.Statements) == 0 {
		return nil
	}
	return config
}

// asGlob escapes braces, which mean nothing to nginx.
var asGlob = strings.NewReplacer("{", `\{`, "}", `\}`).Replace

func onDisk(pattern string) []string {
	found, _ := doublestar.FilepathGlob(asGlob(pattern))
	slices.Sort(found)
	return slices.DeleteFunc(found, func(path string) bool {
		return strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
	})
}

// among finds a pattern's files among those of a dump, and notes them.
func among(i *serverconf.Includes, dumped []string, pattern string) []string {
	if _, isKnown := i.Files[pattern]; !isKnown {
		glob := asGlob(pattern)
		i.Files[pattern] = slices.DeleteFunc(slices.Clone(dumped), func(path string) bool {
			return path != pattern && !doublestar.MatchUnvalidated(glob, path)
		})
	}
	return i.Files[pattern]
}
