// Package serverconf reads a web server's configuration as statements made of words. That is
// enough to follow includes and find credentials in all three syntaxes; it interprets nothing.
package serverconf

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

const (
	maxFiles     = 20_000
	maxFileBytes = 16 << 20
)

// Statement is one directive, with quotes and escapes removed from its words.
type Statement struct {
	File  string
	Line  int
	Words []string
	// Table is the statement whose entry this is, such as an nginx map, if there is one.
	// The first word of an entry is a value and not a directive's name.
	Table []string
	// Block is the statement that opened the innermost nginx block around this one.
	Block []string
}

// Place names it without showing its values.
func (s Statement) Place() string { return fmt.Sprintf("%s:%d", s.File, s.Line) }

// Directive is a name for it that is never one of the admin's values.
func (s Statement) Directive() string {
	words := s.Words
	if s.Table != nil {
		words = s.Table
	}
	return strings.Trim(words[0], "<>[")
}

// DefaultFile is where Debian keeps each server's main configuration.
var DefaultFile = map[string]string{
	"nginx": "/etc/nginx/nginx.conf", "apache": "/etc/apache2/apache2.conf", "lighttpd": "/etc/lighttpd/lighttpd.conf",
}

type reader struct {
	server, base string
	seen         map[string]bool
	statements   []Statement
}

// Read returns the statements of a main file and of all that it includes.
func Read(server, path string) ([]Statement, error) {
	r := &reader{server: server, base: filepath.Dir(path), seen: map[string]bool{}}
	if err := r.read(path); err != nil {
		return nil, fmt.Errorf("reading %s's configuration: %w", server, err)
	}
	return r.statements, nil
}

// Base is the folder that relative paths in the statements start from.
func Base(statements []Statement) (base string) {
	for i, statement := range statements {
		if i == 0 {
			base = filepath.Dir(statement.File)
		}
		if len(statement.Words) == 2 && strings.EqualFold(statement.Words[0], "ServerRoot") {
			base = statement.Words[1]
		}
	}
	return base
}

// ReadFile reads a plain file of at most 16 MiB.
func ReadFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s is not a plain file of at most 16 MiB", path)
	}
	return io.ReadAll(io.LimitReader(file, maxFileBytes))
}

func (r *reader) read(path string) error {
	if r.seen[path] {
		return nil
	}
	if r.seen[path] = true; len(r.seen) > maxFiles {
		return errors.New("it has over 20,000 files")
	}
	text, err := ReadFile(path)
	if err != nil {
		return err
	}
	for _, statement := range Split(r.server, path, string(text)) {
		r.statements = append(r.statements, statement)
		if len(statement.Words) != 2 {
			continue
		}
		switch argument := statement.Words[1]; strings.ToLower(statement.Words[0]) {
		case "serverroot":
			r.base = argument
		case "include", "includeoptional":
			if err := r.include(argument); err != nil {
				return err
			}
		}
	}
	return nil
}

// include passes over a pattern that matches nothing: it may be optional or conditional.
func (r *reader) include(pattern string) error {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(r.base, pattern)
	}
	matches, _ := filepath.Glob(pattern)
	for _, match := range matches {
		if info, err := os.Stat(match); err == nil && info.IsDir() {
			match += "/"
		}
		if err := filepath.WalkDir(match, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return r.read(path)
		}); err != nil {
			return err
		}
	}
	return nil
}

const quoted = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`

// syntax says what a token is, and which tokens end a statement or are mere punctuation.
var syntaxes = map[string]struct {
	token        *regexp.Regexp
	ends, ignore []string
}{
	"nginx":    {regexp.MustCompile(`(?s)#[^\n]*|` + quoted + `|[;{}]|(?:\$\{\w+\}|\\.|[^\s;{])+`), []string{";", "{", "}"}, nil},
	"apache":   {regexp.MustCompile(`(?m)^[ \t]*#.*|\\\r?\n|\n|` + strings.ReplaceAll(quoted, `\\]`, `\\\n]`) + `|\S+`), []string{"\n"}, []string{"\\\n", "\\\r\n"}},
	"lighttpd": {regexp.MustCompile(`#[^\n]*|[=>+]\r?\n|\n|` + quoted + `|[{},]|[^\s"{}(),=+>:#]+`), []string{"\n", "{", "}", ","}, []string{"=\n", ">\n", "+\n", "=\r\n", ">\r\n", "+\r\n"}},
}

var nginxTables = []string{"map", "geo", "types", "split_clients"}

// Split divides one file's text into statements.
func Split(server, path, text string) (statements []Statement) {
	syntax := syntaxes[server]
	text = strings.TrimPrefix(text, "\ufeff")
	line, counted, open := 1, 0, false
	var table []string
	var blocks [][]string
	for _, span := range syntax.token.FindAllStringIndex(text, -1) {
		token := text[span[0]:span[1]]
		line, counted = line+strings.Count(text[counted:span[0]], "\n"), span[0]
		isComment := strings.HasPrefix(strings.TrimLeft(token, " \t"), "#") && (server != "apache" || !open)
		switch {
		case slices.Contains(syntax.ends, token):
			if token == "}" {
				table = nil
			} else if open && token == "{" && slices.Contains(nginxTables, statements[len(statements)-1].Words[0]) {
				table = statements[len(statements)-1].Words
			}
			if server == "nginx" && token == "{" && open {
				blocks = append(blocks, statements[len(statements)-1].Words)
			} else if token == "}" && len(blocks) > 0 {
				blocks = blocks[:len(blocks)-1]
			}
			open = false
		case isComment || slices.Contains(syntax.ignore, token):
		case open:
			last := &statements[len(statements)-1]
			last.Words = append(last.Words, unquote(token))
		default:
			statement := Statement{File: path, Line: line, Words: []string{unquote(token)}, Table: table}
			if len(blocks) > 0 {
				statement.Block = blocks[len(blocks)-1]
			}
			if server == "lighttpd" && token[0] == '"' && len(statements) > 0 {
				statement.Table = []string{statements[len(statements)-1].Directive()}
			}
			statements, open = append(statements, statement), true
		}
	}
	return statements
}

func unquote(token string) string {
	if quote := token[:1]; len(token) >= 2 && strings.ContainsAny(quote, `"'`) && strings.HasSuffix(token, quote) {
		return strings.NewReplacer(`\`+quote, quote, `\\`, `\`).Replace(token[1 : len(token)-1])
	}
	return token
}
