package evidence

import (
	"strconv"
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

// Raw undoes incident.Printable. Other text comes back as it is.
func Raw(printable string) []byte {
	if raw, err := strconv.Unquote(`"` + printable + `"`); err == nil {
		return []byte(raw)
	}
	return []byte(printable)
}
