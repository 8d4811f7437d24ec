// Package serverconf has a web server read its own configuration, and turns its dump into
// statements and sites. Includes, variables, macros and conditions are thus the server's business.
package serverconf

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const maxFileBytes = 64 << 20

// Statement is one directive, with quotes and escapes removed from its words.
type Statement struct {
	File string
	// Line is 0 where the server's dump gives none.
	Line  int
	Words []string
	// Block is the statement that opened the innermost block around this one, if any.
	Block *Statement
	// IsEntry marks a line of a table such as an nginx map. Its first word is a value, not a directive's name.
	IsEntry bool
}

// Place names it without showing its values.
func (s *Statement) Place() string {
	if s.Line == 0 {
		return s.File + ":" + s.Directive()
	}
	return fmt.Sprintf("%s:%d", s.File, s.Line)
}

// Directive is a name for it that is never one of the admin's values.
func (s *Statement) Directive() string {
	if s.IsEntry {
		return s.Block.Directive()
	}
	return strings.TrimPrefix(s.Words[0], "<")
}

// Is reports whether it is one of the directives, whatever their case. It is false for nil.
func (s *Statement) Is(directives ...string) bool {
	return s != nil && !s.IsEntry && slices.ContainsFunc(directives, func(name string) bool { return strings.EqualFold(name, s.Directive()) })
}

// Word returns "" past the last one.
func (s *Statement) Word(index int) string {
	if index < len(s.Words) {
		return s.Words[index]
	}
	return ""
}

// Last is its last word.
func (s *Statement) Last() string { return s.Words[len(s.Words)-1] }

// Within returns the innermost block around it that is one of the directives, or nil.
func (s *Statement) Within(directives ...string) *Statement {
	for s = s.Block; s != nil && !s.Is(directives...); {
		s = s.Block
	}
	return s
}

// Statements are in the order in which the server read them.
type Statements []*Statement

// Named returns those of the directives that have an argument.
func (all Statements) Named(directives ...string) (found Statements) {
	for _, statement := range all {
		if len(statement.Words) > 1 && statement.Is(directives...) {
			found = append(found, statement)
		}
	}
	return found
}

// Words returns the arguments of the directives, without repeats.
func (all Statements) Words(directives ...string) (words []string) {
	for _, statement := range all.Named(directives...) {
		words = append(words, statement.Words[1:]...)
	}
	return Unique(words)
}

// Last is the first argument of the last such statement, or the fallback.
func (all Statements) Last(directive, fallback string) string {
	if found := all.Named(directive); len(found) > 0 {
		return found[len(found)-1].Words[1]
	}
	return fallback
}

// Unique drops repeats, and keeps the order.
func Unique[T comparable](items []T) (kept []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item], kept = true, append(kept, item)
		}
	}
	return kept
}

// Config is one server's configuration.
type Config struct {
	Server     *Kind
	Statements Statements
	// Dormant are statements that the server holds in memory, and does not obey.
	Dormant Statements
	// Files are those that it was read from, the main one first.
	Files []string
	// Base is the folder that relative paths start from.
	Base string
	// Includes is nil unless the files can be read again without a new dump.
	Includes *Includes
}

// Includes are the files that a server read for each pattern, by its last dump.
type Includes struct {
	Main, Base string
	Files      map[string][]string
}

// Path resolves a path of the configuration's.
func (c *Config) Path(path string) string { return Under(c.Base, path) }

// KeyPath resolves the path of a key or a list.
func (c *Config) KeyPath(path string) string {
	if c.Server.KeysBesideConfig {
		return Under(filepath.Dir(c.Files[0]), path)
	}
	return c.Path(path)
}

// Under resolves a path that may be relative to base.
func Under(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// ReadFile reads a plain file of at most 64 MiB. A link to /dev/null, which switches a file off, is empty.
func ReadFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if null, _ := os.Stat(os.DevNull); err == nil && os.SameFile(info, null) {
		return nil, nil
	}
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s is not a plain file of at most 64 MiB", path)
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(file, content)
	return content, err
}
