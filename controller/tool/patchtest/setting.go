package patchtest

import (
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
	"kipper/patches"
)

// line is a statement as a manifest's setting sees it.
func line(statement *serverconf.Statement) string {
	text := strings.Join(statement.Words, " ")
	switch {
	case statement.Block != nil && statement.Block.Words[0] == "location":
		return strings.Join(statement.Block.Words, " ") + " { " + text
	case statement.IsEntry:
		return statement.Directive() + " " + text
	}
	return text
}

// findSetting reports whether the configuration has what the patch needs, and under which path.
func findSetting(patch patches.Patch, statements serverconf.Statements) (prefix string, found bool) {
	pattern := regexp.MustCompile(patch.Setting)
	var prefixes []string
	for _, statement := range statements {
		match := pattern.FindStringSubmatch(line(statement))
		found = found || match != nil
		if len(match) > 1 && match[1] != "" {
			prefixes = append(prefixes, match[1])
		}
	}
	if len(prefixes) == 0 || slices.Contains(prefixes, patch.Prefix) {
		return patch.Prefix, found
	}
	return prefixes[0], found
}

// moved returns the probes with another path in place of the demo site's.
func moved(probes []patches.Probe, from, to string) []patches.Probe {
	if from == "" {
		return probes
	}
	if strings.HasSuffix(from, "/") && !strings.HasSuffix(to, "/") {
		to += "/"
	}
	probes = slices.Clone(probes)
	for i := range probes {
		probes[i].Request = strings.ReplaceAll(probes[i].Request, " "+from, " "+to)
	}
	return probes
}
