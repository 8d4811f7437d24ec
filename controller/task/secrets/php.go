package secrets

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// Comments, strings, the start of a heredoc, variables, and the punctuation that says how strings belong together.
	phpToken  = regexp.MustCompile(`(?s)/\*.*?\*/|(?://|#)[^\n]*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|<<<\s*['"]?\w+['"]?\n|\$\w+|\b(?i:define|const\s+\w+)\b|=>|[.;,=\[\]]`)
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

// readPHP returns the strings that a file of settings gives to constants, variables and keys: each as it
// is written, as PHP reads it, and joined to those before it. Nothing is run.
func readPHP(text string) (readings []reading) {
	spans := phpToken.FindAllStringIndex(text, -1)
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
	for i := 0; i < len(spans); i++ {
		line, counted = line+strings.Count(text[counted:spans[i][0]], "\n"), spans[i][0]
		switch current := token(i); {
		case current == ";":
			name = ""
		case current[0] == '$' && (token(i+1) == "=" || name == ""), strings.HasPrefix(strings.ToLower(current), "const"):
			name = current[strings.LastIndexAny(current, "$ \t")+1:]
		case strings.HasPrefix(current, "<<<"):
			body, _, _ := strings.Cut(text[spans[i][1]:], strings.Trim(current, "<'\" \t\n"))
			readings = append(readings, reading{name, strings.TrimSpace(body), line})
			// A quote in its body has misled the tokens after it.
			rest := spans[i][1] + len(body)
			for _, each := range readPHP(text[rest:]) {
				readings = append(readings, reading{each.name, each.value, each.line + lineAt(text, rest) - 1})
			}
			return readings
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
			readings = append(readings, reading{name, phpString(current), line}, reading{name, current[1 : len(current)-1], line}, reading{name, joined, line})
		}
	}
	return readings
}
