package evidence

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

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

// RewriteIncident is the same for an incident.
func RewriteIncident(i Incident, rewrite func(string) string) Incident {
	rewriteEach(rewrite, &i.Patch, &i.SourceIP, &i.ClaimedIP, &i.ProxyIP, &i.BalancerIP, &i.DestinationIP, &i.Site, &i.Request, &i.Reason, &i.End)
	i.Commands, i.Missing = rewriteAll(i.Commands, rewrite), rewriteAll(i.Missing, rewrite)
	contacts := i.Contacts
	i.Contacts = nil
	for _, contact := range contacts {
		rewriteEach(rewrite, &contact.Kind, &contact.Destination, &contact.Sent)
		i.Contacts = append(i.Contacts, contact)
	}
	return i
}

// Raw undoes incident.Printable. What is no escape stays as it is, as where a text was cut short.
func Raw(printable string) (raw []byte) {
	for {
		at := strings.IndexByte(printable, '\\')
		if at < 0 {
			return append(raw, printable...)
		}
		raw = append(raw, printable[:at]...)
		value, isRune, rest, err := strconv.UnquoteChar(printable[at:], '"')
		switch {
		case err != nil:
			raw, rest = append(raw, '\\'), printable[at+1:]
		case isRune:
			raw = utf8.AppendRune(raw, value)
		default:
			raw = append(raw, byte(value))
		}
		printable = rest
	}
}

var percentEscapes = regexp.MustCompile(`(%[[:xdigit:]]{2})+`)

// Unpercent decodes a URL's escapes wherever they stand. A visitor's text is seldom a valid URL as a whole.
func Unpercent(text string) string {
	return percentEscapes.ReplaceAllStringFunc(text, func(escapes string) string {
		decoded, _ := url.PathUnescape(escapes)
		return decoded
	})
}
