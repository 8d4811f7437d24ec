package incident

import (
	"fmt"
	"strconv"
	"strings"
)

// Printable writes an attacker's bytes as ASCII with Go's escapes, which loses nothing and is
// inert in a terminal or a log.
func Printable(raw []byte) string {
	quoted := strconv.QuoteToASCII(string(raw))
	return quoted[1 : len(quoted)-1]
}

// Inert escapes all but printable ASCII, and so leaves the result of Printable as it is. It is
// for text that should be harmless already, such as an error's or a helper's.
func Inert(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var inert strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' {
			fmt.Fprintf(&inert, `\x%02x`, b)
		} else {
			inert.WriteByte(b)
		}
	}
	return inert.String()
}

// Shorten cuts ASCII text to at most limit bytes, and marks the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return text[:limit-3] + "..."
}
