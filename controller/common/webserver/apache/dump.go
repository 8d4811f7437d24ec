package apache

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kipper/controller/common/serverconf"
)

// dumpCommand loads mod_info, which alone can dump the statements. It comes after the
// configuration, so that no <IfModule> sees it.
func dumpCommand(source serverconf.Source, launch serverconf.Launch) ([]string, error) {
	var module string
	for _, folder := range []string{"../modules", "../lib/apache2/modules", "/usr/lib/apache2/modules"} {
		path := filepath.Join(serverconf.Under(filepath.Dir(source.Executable), folder), "mod_info.so")
		if _, err := os.Stat(path); err == nil && module == "" {
			module = path
		}
	}
	if module == "" {
		return nil, errors.New("its mod_info.so, which makes the dump, is not among its modules")
	}
	line := []string{source.Executable, "-t", "-f", source.File, "-c", fmt.Sprintf("LoadModule info_module %q", module),
		"-DDUMP_CONFIG", "-DDUMP_INCLUDES", "-DDUMP_RUN_CFG"}
	for i, argument := range launch.Arguments {
		if slices.Contains([]string{"-D", "-d", "-C", "-c"}, argument) && i+1 < len(launch.Arguments) {
			line = append(line, argument, launch.Arguments[i+1])
		} else if strings.HasPrefix(argument, "-D") {
			line = append(line, argument)
		}
	}
	// A running Apache has the variables that Debian's scripts read from this file.
	variables := filepath.Join(filepath.Dir(source.File), "envvars")
	if _, err := os.Stat(variables); err == nil && launch.Arguments == nil {
		line = append([]string{"/bin/sh", "-c", `. "$0" && exec "$@" $APACHE_ARGUMENTS`, variables}, line...)
	}
	return line, nil
}

var (
	oneWord      = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\S+`)
	lineNumber   = regexp.MustCompile(`^# *(\d+):$`)
	includedFile = regexp.MustCompile(`^\((?:\*|\d+)\) (/.*)$`)
	runValue     = regexp.MustCompile(`^(ServerRoot|Define): "?(.*?)"?$`)
)

func splitWords(line string) []string {
	if strings.HasPrefix(line, "<") {
		line = strings.TrimSuffix(line, ">")
	}
	words := oneWord.FindAllString(line, -1)
	for i, word := range words {
		if quote := word[:1]; len(word) >= 2 && strings.ContainsAny(quote, `"'`) && strings.HasSuffix(word, quote) {
			words[i] = strings.NewReplacer(`\`+quote, quote, `\\`, `\`).Replace(word[1 : len(word)-1])
		}
	}
	return words
}

// addStatements reads three dumps: the included files, the statements, and what holds at run time.
func addStatements(config *serverconf.Config, dump serverconf.Dump) error {
	var block *serverconf.Statement
	file, number, uses := config.Files[0], 0, macroUses{}
	for line := range strings.Lines(dump.Output) {
		line = strings.TrimSpace(line)
		if place, isPlace := strings.CutPrefix(line, "# In file: "); isPlace {
			file = place
		} else if match := lineNumber.FindStringSubmatch(line); match != nil {
			number, _ = strconv.Atoi(match[1])
		} else if strings.HasPrefix(line, "</") && block != nil {
			block = block.Block
		} else if number > 0 && line != "" {
			// Only a statement has its line's number before it.
			statement := &serverconf.Statement{File: file, Line: number, Words: splitWords(line), Block: block}
			config.Statements = append(config.Statements, uses.resolve(statement)...)
			number = 0
			if line[0] == '<' {
				block = statement
			}
		} else if match := includedFile.FindStringSubmatch(line); match != nil {
			config.Files = append(config.Files, match[1])
		} else if match := runValue.FindStringSubmatch(line); match != nil && match[1] == "ServerRoot" {
			config.Base = match[2]
		} else if name, value, has := strings.Cut(strings.TrimPrefix(line, "Define: "), "="); match != nil && has {
			config.Statements = append(config.Statements, &serverconf.Statement{File: config.Files[0], Words: []string{"Define", name, value}})
		}
	}
	config.Files = serverconf.Unique(config.Files)
	addUndumped(config)
	return nil
}
