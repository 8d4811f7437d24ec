package setup

import (
	"embed"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"text/template"

	"kipper/controller/common/serverconf"
)

//go:embed *.tmpl
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"join": func(words []string) string { return strings.Join(words, ", ") },
	// JSON's strings and lists of strings are TOML's too.
	"toml": func(value any) (string, error) {
		text, err := json.Marshal(value)
		if string(text) == "null" {
			return "[]", nil
		}
		return strings.ReplaceAll(string(text), `","`, `", "`), err
	},
}).ParseFS(files, "*.tmpl"))

// Host is all that was found, and where Kipper is to keep its files.
type Host struct {
	Servers                        []*Server
	ConfigPath, StateDir, EventLog string
}

// Proxies are those that any site trusts to name clients in a header.
func (h Host) Proxies() (all []string) {
	for _, server := range h.Servers {
		all = append(all, server.Proxies...)
	}
	return serverconf.Unique(all)
}

// Balancers are those that any site trusts to speak the PROXY protocol.
func (h Host) Balancers() (all []string) {
	for _, server := range h.Servers {
		all = append(all, server.Balancers...)
	}
	return serverconf.Unique(all)
}

// HasStock reports whether a server lacks its honey-patches.
func (h Host) HasStock() bool {
	return slices.ContainsFunc(h.Servers, func(server *Server) bool { return !server.HoneyPatched })
}

// Draft writes a commented configuration, in observe mode.
func (h Host) Draft(output io.Writer) error { return h.render(output, "kipper.toml.tmpl") }

// Describe tells the admin what was found.
func (h Host) Describe(output io.Writer) error { return h.render(output, "findings.tmpl") }

// Advise tells the admin what to do next.
func (h Host) Advise(output io.Writer) error { return h.render(output, "next.tmpl") }

func (h Host) render(output io.Writer, name string) error {
	return templates.ExecuteTemplate(output, name, h)
}
