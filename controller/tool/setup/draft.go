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

// Findings are all that was found, and where Kipper is to keep its files.
type Findings struct {
	Servers                        []*Server
	ConfigPath, StateDir, EventLog string
}

// Proxies are those that any site trusts to name clients in a header.
func (f Findings) Proxies() (all []string) {
	for _, server := range f.Servers {
		all = append(all, server.Proxies...)
	}
	return serverconf.Unique(all)
}

// Balancers are those that any site trusts to speak the PROXY protocol.
func (f Findings) Balancers() (all []string) {
	for _, server := range f.Servers {
		all = append(all, server.Balancers...)
	}
	return serverconf.Unique(all)
}

// HasStock reports whether a server lacks its honey-patches.
func (f Findings) HasStock() bool {
	return slices.ContainsFunc(f.Servers, func(server *Server) bool { return !server.HoneyPatched })
}

// HasPatched reports whether a server has them.
func (f Findings) HasPatched() bool {
	return slices.ContainsFunc(f.Servers, func(server *Server) bool { return server.HoneyPatched })
}

// Draft writes a commented configuration, in observe mode.
func (f Findings) Draft(output io.Writer) error { return f.render(output, "kipper.toml.tmpl") }

// Describe tells the admin what was found.
func (f Findings) Describe(output io.Writer) error { return f.render(output, "findings.tmpl") }

// Advise tells the admin what to do next.
func (f Findings) Advise(output io.Writer) error { return f.render(output, "next.tmpl") }

func (f Findings) render(output io.Writer, name string) error {
	return templates.ExecuteTemplate(output, name, f)
}
