package survey

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/serverconf"
)

type statements []serverconf.Statement

// values returns the arguments of each statement that has one of the directives, given in lower case.
func (all statements) values(directives ...string) (found [][]string) {
	for _, statement := range all {
		if !slices.Contains(directives, strings.ToLower(statement.Directive())) {
			continue
		}
		// An entry of a list starts with a value, not with the directive.
		if statement.Table == nil {
			statement.Words = statement.Words[1:]
		}
		if len(statement.Words) > 0 {
			found = append(found, statement.Words)
		}
	}
	return found
}

// words is values as one list, without repeats.
func (all statements) words(directives ...string) []string {
	return unique(slices.Concat(all.values(directives...)...))
}

// last is the first argument of the last such statement, or the fallback.
func (all statements) last(directive, fallback string) string {
	if found := all.values(directive); len(found) > 0 {
		return found[len(found)-1][0]
	}
	return fallback
}

func unique[T comparable](items []T) (kept []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item], kept = true, append(kept, item)
		}
	}
	return kept
}

// splitter sorts a configuration's statements into those of each site and those that all share.
// It follows includes itself, since one snippet can be part of many sites.
type splitter struct {
	server, base string
	files        []string
	byFile       map[string]statements
	including    []string

	shared statements
	sites  []statements
}

func split(server string, all statements) (shared statements, sites []statements) {
	s := &splitter{server: server, base: serverconf.Base(all), byFile: map[string]statements{}}
	for _, statement := range all {
		if s.byFile[statement.File] == nil {
			s.files = append(s.files, statement.File)
		}
		s.byFile[statement.File] = append(s.byFile[statement.File], statement)
	}
	if len(all) > 0 {
		s.walk(all[0].File, -1)
	}
	return s.shared, s.sites
}

// walk adds a file's statements to the site of that index, or to the shared ones for -1.
func (s *splitter) walk(file string, outer int) {
	if slices.Contains(s.including, file) {
		return
	}
	s.including = append(s.including, file)
	defer func() { s.including = s.including[:len(s.including)-1] }()

	site, lastLine := outer, 0
	for i, statement := range s.byFile[file] {
		if statement.Line > lastLine {
			site = outer
		}
		if site < 0 && s.opensSite(statement.Words) {
			site, lastLine = len(s.sites), s.endOfBlock(s.byFile[file][i:])
			s.sites = append(s.sites, nil)
		}
		if site < 0 {
			s.shared = append(s.shared, statement)
		} else {
			s.sites[site] = append(s.sites[site], statement)
		}
		for _, included := range s.includedBy(statement.Words) {
			s.walk(included, site)
		}
	}
}

func (s *splitter) includedBy(words []string) (files []string) {
	if len(words) != 2 || !slices.Contains([]string{"include", "includeoptional"}, strings.ToLower(words[0])) {
		return nil
	}
	pattern := filepath.Clean(words[1])
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(s.base, pattern)
	}
	for _, file := range s.files {
		// A pattern can also name a folder.
		for path := filepath.Clean(file); path != filepath.Dir(path); path = filepath.Dir(path) {
			if matched, _ := filepath.Match(pattern, path); matched {
				files = append(files, file)
				break
			}
		}
	}
	return files
}

func (s *splitter) opensSite(words []string) bool {
	switch s.server {
	case "nginx":
		return slices.Equal(words, []string{"server"})
	case "apache":
		return strings.EqualFold(words[0], "<VirtualHost")
	}
	return len(words) > 1 && words[0] == "$HTTP[" && words[1] == "host"
}

var braceOrOther = regexp.MustCompile(`(?s)#[^\n]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[{}\n]`)

// endOfBlock is the last line of the block that the first statement opens.
func (s *splitter) endOfBlock(rest statements) int {
	if s.server == "apache" {
		end := slices.IndexFunc(rest, func(each serverconf.Statement) bool { return strings.EqualFold(each.Words[0], "</VirtualHost>") })
		if end < 0 {
			end = len(rest) - 1
		}
		return rest[end].Line
	}
	text, _ := serverconf.ReadFile(rest[0].File)
	line, depth := 1, 0
	for _, token := range braceOrOther.FindAllString(string(text), -1) {
		switch {
		case line >= rest[0].Line && token == "{":
			depth++
		case depth > 0 && token == "}":
			if depth--; depth == 0 {
				return line
			}
		}
		line += strings.Count(token, "\n")
	}
	return line
}
