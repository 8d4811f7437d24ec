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

// Raw undoes Printable. Other text comes back as it is.
func Raw(printable string) []byte {
	if raw, err := strconv.Unquote(`"` + printable + `"`); err == nil {
		return []byte(raw)
	}
	return []byte(printable)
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

func rewriteAll(texts []string, rewrite func(string) string) (rewritten []string) {
	for _, text := range texts {
		rewritten = append(rewritten, rewrite(text))
	}
	return rewritten
}

func rewriteEach(rewrite func(string) string, fields ...*string) {
	for _, field := range fields {
		*field = rewrite(*field)
	}
}

// Rewrite returns a copy in which every text that a visitor can influence has passed through rewrite.
func (e Event) Rewrite(rewrite func(string) string) Event {
	rewriteEach(rewrite, &e.Text, &e.Detail, &e.Destination, &e.Transport)
	if e.Process != nil {
		e.Process = new(*e.Process)
		e.Process.Args = rewriteAll(e.Process.Args, rewrite)
		rewriteEach(rewrite, &e.Process.Executable, &e.Process.ParentName)
	}
	if e.File != nil {
		e.File = new(*e.File)
		rewriteEach(rewrite, &e.File.Path, &e.File.Target)
	}
	return e
}

// Rewrite is the same for an incident.
func (i Incident) Rewrite(rewrite func(string) string) Incident {
	rewriteEach(rewrite, &i.Patch, &i.SourceIP, &i.ClaimedIP, &i.BalancerIP, &i.DestinationIP, &i.Site, &i.Request, &i.Reason, &i.End)
	i.Commands, i.Missing = rewriteAll(i.Commands, rewrite), rewriteAll(i.Missing, rewrite)
	contacts := i.Contacts
	i.Contacts = nil
	for _, contact := range contacts {
		rewriteEach(rewrite, &contact.Kind, &contact.Destination, &contact.Sent)
		i.Contacts = append(i.Contacts, contact)
	}
	return i
}
