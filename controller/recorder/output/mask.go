package output

import (
	"regexp"
	"strings"
)

// The patterns work on printable text, in which a line break is written \n. A real tab can
// therefore part a program's arguments.
const (
	sensitive = `(?:pass(?:wd|word|phrase)?|pwd|secret|token|api[-_]?key|access[-_]?key|private[-_]?key|auth|credentials?|signature|sess(?:ion)?[-_]?id)`
	inWord    = `(?:[^\\\s&;,']|\\[^rnt"])`
	inLine    = `(?:[^\\\t']|\\[^rn])`
	quote     = `(?:\\"|'|")`
	masked    = "***"
)

// In each pattern the first group stays, and the rest is a credential.
var credentials = []*regexp.Regexp{
	regexp.MustCompile(`(?i)((?:authorization|cookie|x-[\w-]*(?:key|token|secret|auth)|api-key):[ ]*)` + inLine + `+`),
	regexp.MustCompile(`(?i)(\b(?:bearer|basic) )[\w+/.~=-]{8,}`),
	regexp.MustCompile(`(://[^/\s:@]*:)[^/\s@]+(@)`),
	regexp.MustCompile(`(?i)(` + sensitive + `(?:=|%3d|` + quote + `[ ]*[:=][ ]*))` + `(?:\\"(?:[^\\\t]|\\[^rn"])*|'[^'\t]*|` + inWord + `+)`),
	regexp.MustCompile(`(?i)(--(?:[\w-]*-)?` + sensitive + `\s+)` + inWord + `+`),
	regexp.MustCompile(`(\s(?:-u|--user)[\s=]*` + quote + `?[^\s:]+:)` + inWord + `+`),
	regexp.MustCompile(`((?:mysql|mariadb)\w*\s(?:[^;|&]*?\s)?-p|sshpass\s+-p\s*|redis-cli\s(?:[^;|&]*?\s)?-a\s+)` + quote + `?` + inWord + `+`),
	regexp.MustCompile(`(PRIVATE KEY-----)(?:\\[rn]|[\w+/= ]){16,}`),
}

// mask hides what looks like a credential. The store keeps it.
func mask(text string) string {
	for _, pattern := range credentials {
		text = pattern.ReplaceAllString(text, "${1}"+masked+"${2}")
	}
	return text
}

// maskArguments also finds a credential that the argument before it names.
func maskArguments(arguments []string) []string {
	return strings.Split(mask(strings.Join(arguments, "\t")), "\t")
}
