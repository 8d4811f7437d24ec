package apache

// This file takes from Apache's files the few things that act while they are read, and so are in no dump.

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"kipper/controller/common/serverconf"
)

var (
	macroUse = regexp.MustCompile(`used on line (\d+) of "([^"]*)"+$`)
	undumped = regexp.MustCompile(`(?i)proxylist|<macro`)
)

// joinedLines joins each continued line to the next. Apache counts it by its end, so that is where it stands.
func joinedLines(text []byte) []string {
	lines := strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")
	for i := range lines {
		if start, goesOn := strings.CutSuffix(lines[i], `\`); goesOn && i+1 < len(lines) {
			lines[i], lines[i+1] = "", start+lines[i+1]
		}
		lines[i] = strings.TrimSpace(lines[i])
	}
	return lines
}

// addUndumped adds macros' bodies, which stay in memory even if nothing uses them, and the lists of
// proxies. Apache gives those to the main server wherever they stand. One in a section that is off
// counts too, if its file is there.
func addUndumped(config *serverconf.Config) {
	variables := map[string]string{}
	for _, define := range config.Statements.Named("Define") {
		variables[define.Words[1]] = define.Last()
	}
	for _, path := range config.Files {
		text, _ := serverconf.ReadFile(path)
		if !undumped.Match(text) {
			continue
		}
		depth := 0
		for i, line := range joinedLines(text) {
			statement := &serverconf.Statement{File: path, Line: i + 1, Words: splitWords(line)}
			switch {
			case len(statement.Words) == 0 || line[0] == '#':
			case statement.Is("Macro"):
				depth++
			case statement.Is("/Macro"):
				depth--
			case depth > 0:
				config.Dormant = append(config.Dormant, withoutParameters(statement))
			case statement.Is("RemoteIPTrustedProxyList", "RemoteIPInternalProxyList"):
				list := os.Expand(statement.Last(), func(name string) string { return variables[name] })
				if _, err := os.Stat(config.Path(list)); err == nil {
					statement.Words = []string{statement.Words[0], list}
					config.Statements = append(config.Statements, statement)
				}
			}
		}
	}
}

var macroParameter = regexp.MustCompile(`^[$@]\w+$`)

func withoutParameters(statement *serverconf.Statement) *serverconf.Statement {
	for i, word := range statement.Words[1:] {
		statement.Words[i+1] = macroParameter.ReplaceAllString(word, "")
	}
	return statement
}

// macroUses holds the lines of each file that uses a macro. A line is emptied once it has been taken.
type macroUses map[string][]string

// resolve moves a statement that a macro made to the place of its Use, and puts that Use before
// it. The dump leaves Use out, and with it which words were the macro's arguments.
func (m macroUses) resolve(statement *serverconf.Statement) serverconf.Statements {
	match := macroUse.FindStringSubmatch(statement.File)
	if match == nil {
		return serverconf.Statements{statement}
	}
	statement.File = match[2]
	statement.Line, _ = strconv.Atoi(match[1])
	if m[statement.File] == nil {
		text, _ := serverconf.ReadFile(statement.File)
		m[statement.File] = joinedLines(text)
	}
	lines := m[statement.File]
	if statement.Line < 1 || statement.Line > len(lines) {
		return serverconf.Statements{statement}
	}
	line := lines[statement.Line-1]
	lines[statement.Line-1] = ""
	if line == "" {
		return serverconf.Statements{statement}
	}
	return serverconf.Statements{{File: statement.File, Line: statement.Line, Words: splitWords(line), Block: statement.Block}, statement}
}
