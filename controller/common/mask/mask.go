// Package mask hides what looks like a credential in text that leaves the host. The store keeps it.
package mask

import (
	"regexp"
	"strings"

	"kipper/controller/common/evidence"
)

// The patterns work on printable text, in which a line break is written \n. A real tab can
// therefore part a program's arguments.
const (
	word = `(?:pass(?:wd|word|phrase)?|pwd|secret|token|api[-_]?key|access[-_]?key|private[-_]?key|auth|credentials?|signature|sess(?:ion)?[-_]?id)`
	// A name may go on, as user[password] and password_2 do, but "author" is another word.
	sensitive = word + `(?:(?:[\d_\[\]-]|%5[bd])(?:[\w\[\]-]|%5[bd])*)?`
	inWord    = `(?:[^\\\s&;,']|\\[^rnt"])`
	inLine    = `(?:[^\\\t']|\\[^rn])`
	quote     = `(?:\\"|'|"|%22)`
	lineBreak = `(?:\\r)?\\n`
	masked    = "***"
)

// In each pattern the first group stays, and so does the second. The rest is a credential.
var credentials = []*regexp.Regexp{
	regexp.MustCompile(`(?i)((?:authorization|cookie|x-[\w-]*(?:key|token|secret|auth)|api-key):[ ]*)` + inLine + `+`),
	regexp.MustCompile(`(?i)(\b(?:bearer|basic) )[\w+/.~=-]{8,}`),
	regexp.MustCompile(`(://[^/\s:@]*:)[^/\s@]+(@)`),
	regexp.MustCompile(`(?i)(` + sensitive + `(?:=|%3d|` + quote + `[ ]*(?:[:=]|%3a)[ ]*))` + `(?:\\"(?:[^\\\t]|\\[^rn"])*|'[^'\t]*|` + inWord + `+)`),
	regexp.MustCompile(`(?i)(--(?:[\w-]*-)?` + word + `\s+)` + inWord + `+`),
	regexp.MustCompile(`(\s(?:-u|--user)[\s=]*` + quote + `?[^\s:]+:)` + inWord + `+`),
	regexp.MustCompile(`((?:mysql|mariadb)\w*\s(?:[^;|&]*?\s)?-p|sshpass\s+-p\s*|redis-cli\s(?:[^;|&]*?\s)?-a\s+)` + quote + `?` + inWord + `+`),
	regexp.MustCompile(`(PRIVATE KEY-----)(?:\\[rn]|[\w+/= ]){16,}`),
	// A field of a multipart form, up to the next boundary.
	regexp.MustCompile(`(?i)(\bname=` + quote + `?[\w\[\].-]*` + sensitive + `(?:(?:` + quote + `|;|` + lineBreak + `\w).*?)?` + lineBreak + lineBreak + `).*?(` + lineBreak + `--|$)`),
	// An element of XML with such a name, or with such a name in an attribute.
	regexp.MustCompile(`(?i)(<(?:[\w:.-]*` + sensitive + `(?:\s[^<>]*)?|[^<>]*\b(?:name|key)=` + quote + `[\w.-]*` + sensitive + quote + `[^<>]*)>)(?:<!\[CDATA\[.*?(?:\]\]>|$)|[^<]+)`),
	regexp.MustCompile(`(?i)(\b(?:name|key)=` + quote + `[\w.-]*` + sensitive + quote + `\s+value=` + quote + `)(?:[^\\'<>]|\\[^"])+`),
}

var (
	encodedPair   = regexp.MustCompile(`([\w.\[\]%+-]*%[[:xdigit:]]{2}[\w.\[\]%+-]*=)` + inWord + `+`)
	sensitiveName = regexp.MustCompile(`(?i)` + sensitive + `=$`)
	// XML-RPC's arguments have no names, and WordPress takes a password among those of nearly every call.
	remoteArgument = regexp.MustCompile(`(<(?:string|value)>)(?:<!\[CDATA\[.*?(?:\]\]>|$)|(?:\\[rnt]|\s)*(?:[^<\\\s]|\\[^rnt])[^<]*)`)
)

// Text masks printable text.
func Text(text string) string {
	for _, pattern := range credentials {
		text = pattern.ReplaceAllString(text, "${1}"+masked+"${2}")
	}
	text = encodedPair.ReplaceAllStringFunc(text, func(pair string) string {
		name := pair[:strings.IndexByte(pair, '=')+1]
		if sensitiveName.MatchString(evidence.Unpercent(evidence.Unpercent(name))) {
			return name + masked
		}
		return pair
	})
	if at := strings.Index(text, "<methodCall"); at >= 0 {
		text = text[:at] + remoteArgument.ReplaceAllString(text[at:], "${1}"+masked)
	}
	return text
}

// Arguments also finds a credential that the argument before it names.
func Arguments(arguments []string) []string {
	return strings.Split(Text(strings.Join(arguments, "\t")), "\t")
}
