package serverconf

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const maxIncludeDepth = 64

var (
	nginxPrefixFlag = regexp.MustCompile(` -p (\S+)`)
	nginxGlobalFlag = regexp.MustCompile(` -g (.*;)`)
	nginxPrefix     = regexp.MustCompile(`--prefix=(\S+)`)
)

// nginxCommand takes the flags from the master's title, which is its command line joined by spaces.
func nginxCommand(source Source, launch Launch) ([]string, error) {
	line := []string{source.Executable, "-V", "-T", "-q", "-e", "stderr", "-c", source.File}
	title := strings.Join(launch.Arguments, " ")
	if match := nginxPrefixFlag.FindStringSubmatch(title); match != nil {
		line = append(line, "-p", match[1])
	}
	if match := nginxGlobalFlag.FindStringSubmatch(title); match != nil {
		line = append(line, "-g", match[1])
	}
	return line, nil
}

// parseNginx takes from the dump only which files nginx read. Their text comes from disk, since a
// file that was itself pasted from a dump has lines that look like the start of another.
func parseNginx(config *Config, output, messages string) error {
	config.Base = "/usr/local/nginx"
	if match := nginxPrefix.FindStringSubmatch(messages); match != nil {
		config.Base = match[1]
	}
	var dumped []string
	for _, section := range strings.Split(output, "# configuration file ")[1:] {
		path, _, _ := strings.Cut(section, ":\n")
		// A copy, or it would keep the whole dump in memory.
		dumped = append(dumped, strings.Clone(filepath.Clean(path)))
	}
	slices.Sort(dumped)
	dumped = slices.Compact(dumped)
	config.Includes = &Includes{main: config.Files[0], base: config.Base, files: map[string][]string{}}
	return readNginx(config, func(pattern string) []string { return config.Includes.among(dumped, pattern) })
}

func readNginx(config *Config, matching func(pattern string) []string) error {
	err := (&nginxReader{config, matching, map[string]string{}}).read(config.Files[0], nil, 0)
	config.Files = Unique(config.Files)
	return err
}

type nginxReader struct {
	config *Config
	// matching returns the files that an include's pattern stands for.
	matching func(pattern string) []string
	// texts keeps a snippet that many sites include from being read for each.
	texts map[string]string
}

func (r *nginxReader) read(path string, block *Statement, depth int) error {
	if depth > maxIncludeDepth {
		return errors.New("its includes are over 64 deep")
	}
	if _, known := r.texts[path]; !known {
		text, err := ReadFile(path)
		if err != nil {
			return err
		}
		r.texts[path], r.config.Files = string(text), append(r.config.Files, path)
	}
	statements := splitNginx(path, r.texts[path], block)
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
	nginxTables  = []string{"map", "geo", "types", "split_clients", "charset_map"}
	nginxEscapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")
)

func isTable(block *Statement) bool {
	return block != nil && slices.Contains(nginxTables, block.Words[0])
}

// splitNginx divides one file's text into statements, by nginx's rules for words.
func splitNginx(path, text string, outer *Statement) Statements {
	// One block for all, since a map can have hundreds of thousands of lines.
	most := strings.Count(text, ";") + strings.Count(text, "{")
	statements, words := make([]Statement, 0, most), make([]string, 0, 2*most)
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
			statements = append(statements, Statement{
				File: path, Line: firstLine, Words: slices.Clip(words[firstWord:]), Block: block,
				IsEntry: inTable,
			})
			if firstWord = len(words); letter == '{' {
				block = &statements[len(statements)-1]
				inTable = isTable(block)
			}
		case '}':
			if firstWord = len(words); block != outer {
				block = block.Block
				inTable = isTable(block)
			}
		default:
			if firstWord == len(words) {
				firstLine = line
			}
			word, size := nginxWord(text[at:])
			if words = append(words, word); size != len(word) {
				line += strings.Count(text[at:at+size], "\n")
			}
			at += size - 1
		}
	}
	pointers := make(Statements, len(statements))
	for i := range statements {
		pointers[i] = &statements[i]
	}
	return pointers
}

var isSpecial = [256]bool{'\\': true, '"': true, '\'': true, ' ': true, ';': true, '\t': true, '\n': true, '\r': true, '{': true}

// nginxWord reads the word that text starts with.
func nginxWord(text string) (word string, size int) {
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
	if word = text[start:min(end, len(text))]; escaped {
		word = nginxEscapes.Replace(word)
	}
	return word, min(end+start, len(text))
}
