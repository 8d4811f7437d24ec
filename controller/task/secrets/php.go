package secrets

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// Comments, strings, the start of a heredoc, variables, and the punctuation that says how strings belong together.
	phpToken = regexp.MustCompile(`(?s)/\*.*?\*/|(?://|#)[^\n]*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` +
		`<<<\s*['"]?\w+['"]?\n|\$\w+|\b(?i:define|const\s+\w+)\b|=>|[.;,=\[\]]`)
	phpEscape = regexp.MustCompile(`\\(?:x[[:xdigit:]]{2}|[0-7]{3}|[nrtvf\\"$])`)
)

func phpString(token string) string {
	body := token[1 : len(token)-1]
	if token[0] == '\'' {
		return strings.NewReplacer(`\\`, `\`, `\'`, `'`).Replace(body)
	}
	return phpEscape.ReplaceAllStringFunc(body, func(escape string) string {
		if text, err := strconv.Unquote(`"` + escape + `"`); err == nil {
			return text
		}
		return escape[1:]
	})
}

// heredoc returns the body that a token opens, given the text after it. Any other token has none.
func heredoc(token, rest string) (body string) {
	if strings.HasPrefix(token, "<<<") {
		body, _, _ = strings.Cut(rest, strings.Trim(token, "<'\" \t\n"))
	}
	return body
}

// readPHP returns the strings that a file of settings gives to constants, variables and keys: each as it
// is written, as PHP reads it, and joined to those before it. Nothing is run.
func readPHP(text string) (readings []reading) {
	var spans [][2]int
	for at, found := 0, phpToken.FindStringIndex(text); found != nil; found = phpToken.FindStringIndex(text[at:]) {
		start, end := at+found[0], at+found[1]
		// A quote in a heredoc's body would mislead the tokens after it.
		spans, at = append(spans, [2]int{start, end}), end+len(heredoc(text[start:end], text[end:]))
	}
	token := func(i int) string {
		if i < 0 || i >= len(spans) {
			return ""
		}
		return text[spans[i][0]:spans[i][1]]
	}
	isIndex := func(i int) bool {
		return token(i-1) == "[" && token(i+1) == "]" && (token(i-2) == "]" || strings.HasPrefix(token(i-2), "$"))
	}
	name, joined, line, counted := "", "", 1, 0
	for i := range spans {
		line, counted = line+strings.Count(text[counted:spans[i][0]], "\n"), spans[i][0]
		switch current := token(i); {
		case current == ";":
			name = ""
		case current[0] == '$' && (token(i+1) == "=" || name == ""), strings.HasPrefix(strings.ToLower(current), "const"):
			name = current[strings.LastIndexAny(current, "$ \t")+1:]
		case strings.HasPrefix(current, "<<<"):
			readings = append(readings, reading{name, strings.TrimSpace(heredoc(current, text[spans[i][1]:])), line})
			name, joined = "", ""
		case current[0] != '\'' && current[0] != '"':
		case strings.EqualFold(token(i-1), "define") || token(i+1) == "=>" || isIndex(i):
			name = phpString(current)
		case strings.HasSuffix(strings.ToLower(strings.TrimRight(text[max(0, spans[i][0]-24):spans[i][0]], "( ")), "env"):
			// The argument of getenv names a variable.
		default:
			if token(i-1) != "." {
				joined = ""
			}
			joined += phpString(current)
			readings = append(readings, reading{name, phpString(current), line},
				reading{name, current[1 : len(current)-1], line}, reading{name, joined, line})
		}
	}
	return readings
}
