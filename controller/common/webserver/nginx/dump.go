package nginx

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

const maxIncludeDepth = 64

var (
	prefixFlag    = regexp.MustCompile(` -p (\S+)`)
	globalFlag    = regexp.MustCompile(` -g (.*;)`)
	builtInPrefix = regexp.MustCompile(`--prefix=(\S+)`)
)

// dumpCommand takes the flags from the master's title, which is its command line joined by spaces.
func dumpCommand(source serverconf.Source, launch serverconf.Launch) ([]string, error) {
	line := []string{source.Executable, "-V", "-T", "-q", "-e", "stderr", "-c", source.File}
	title := strings.Join(launch.Arguments, " ")
	if match := prefixFlag.FindStringSubmatch(title); match != nil {
		line = append(line, "-p", match[1])
	}
	if match := globalFlag.FindStringSubmatch(title); match != nil {
		line = append(line, "-g", match[1])
	}
	return line, nil
}

// addStatements takes from the dump only which files nginx read. Their text comes from disk, since a
// file that was itself pasted from a dump has lines that look like the start of another.
func addStatements(config *serverconf.Config, dump serverconf.Dump) error {
	config.Base = "/usr/local/nginx"
	if at := slices.Index(dump.Command, "-p"); at >= 0 {
		config.Base = dump.Command[at+1]
	} else if match := builtInPrefix.FindStringSubmatch(dump.Messages); match != nil {
		config.Base = match[1]
	}
	var dumped []string
	for _, section := range strings.Split(dump.Output, "# configuration file ")[1:] {
		path, _, _ := strings.Cut(section, ":\n")
		// A copy, or it would keep the whole dump in memory.
		dumped = append(dumped, strings.Clone(filepath.Clean(path)))
	}
	slices.Sort(dumped)
	dumped = slices.Compact(dumped)
	config.Includes = &serverconf.Includes{Main: config.Files[0], Base: config.Base, Files: map[string][]string{}}
	return readFiles(config, func(pattern string) []string { return among(config.Includes, dumped, pattern) })
}

func readFiles(config *serverconf.Config, matching func(pattern string) []string) error {
	err := (&reader{config, matching, map[string]string{}}).read(config.Files[0], nil, 0)
	config.Files = serverconf.Unique(config.Files)
	return err
}

type reader struct {
	config *serverconf.Config
	// matching returns the files that an include's pattern stands for.
	matching func(pattern string) []string
	// texts keeps a snippet that many sites include from being read for each.
	texts map[string]string
}

func (r *reader) read(path string, block *serverconf.Statement, depth int) error {
	if depth > maxIncludeDepth {
		return errors.New("its includes are over 64 deep")
	}
	if _, known := r.texts[path]; !known {
		text, err := serverconf.ReadFile(path)
		if err != nil {
			return err
		}
		r.texts[path], r.config.Files = string(text), append(r.config.Files, path)
	}
	statements := split(path, r.texts[path], block)
	r.config.Statements = slices.Grow(r.config.Statements, len(statements))
	for _, statement := range statements {
		r.config.Statements = append(r.config.Statements, statement)
		if statement.Words[0] != "include" || len(statement.Words) != 2 {
			continue
		}
		for _, included := range r.matching(r.config.KeyPath(statement.Words[1])) {
			if err := r.read(included, statement.Block, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	tables  = []string{"map", "geo", "types", "split_clients", "charset_map"}
	escapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")
)

func isTable(block *serverconf.Statement) bool {
	return block != nil && slices.Contains(tables, block.Words[0])
}

// split divides one file's text into statements, by nginx's rules for words.
func split(path, text string, outer *serverconf.Statement) serverconf.Statements {
	// One block for all, since a map can have hundreds of thousands of lines.
	most := strings.Count(text, ";") + strings.Count(text, "{")
	statements, words := make([]serverconf.Statement, 0, most), make([]string, 0, 2*most)
	block, line, firstLine, firstWord := outer, 1, 1, 0
	inTable := isTable(outer)
	for at := 0; at < len(text); at++ {
		switch letter := text[at]; letter {
		case '\n':
			line++
		case ' ', '\t', '\r':
		case '#':
			for at+1 < len(text) && text[at+1] != '\n' {
				at++
			}
		case ';', '{':
			if firstWord == len(words) {
				continue
			}
			statements = append(statements, serverconf.Statement{
				File: path, Line: firstLine, Words: slices.Clip(words[firstWord:]), Block: block,
				IsEntry: inTable,
			})
			firstWord = len(words)
			if letter == '{' {
				block = &statements[len(statements)-1]
				inTable = isTable(block)
			}
		case '}':
			firstWord = len(words)
			if block != outer {
				block = block.Block
				inTable = isTable(block)
			}
		default:
			if firstWord == len(words) {
				firstLine = line
			}
			word, size := nextWord(text[at:])
			words = append(words, word)
			if size != len(word) {
				line += strings.Count(text[at:at+size], "\n")
			}
			at += size - 1
		}
	}
	pointers := make(serverconf.Statements, len(statements))
	for i := range statements {
		pointers[i] = &statements[i]
	}
	return pointers
}

var isSpecial = [256]bool{'\\': true, '"': true, '\'': true, ' ': true, ';': true, '\t': true, '\n': true, '\r': true, '{': true}

// nextWord reads the word that text starts with.
func nextWord(text string) (word string, size int) {
	quote, start, escaped := text[0], 0, false
	if quote == '"' || quote == '\'' {
		start = 1
	}
	end := start
	for ; end < len(text); end++ {
		letter := text[end]
		if !isSpecial[letter] {
			continue
		}
		if letter == '\\' {
			end, escaped = end+1, true
		} else if start == 1 {
			if letter == quote {
				break
			}
		} else if letter == ' ' || letter == ';' || letter == '\t' || letter == '\n' || letter == '\r' || (letter == '{' && text[end-1] != '$') {
			break
		}
	}
	word = text[start:min(end, len(text))]
	if escaped {
		word = escapes.Replace(word)
	}
	return word, min(end+start, len(text))
}
