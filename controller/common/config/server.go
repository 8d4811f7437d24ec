package config

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"time"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver"
)

var cacheLevels = regexp.MustCompile(`^([12](:[12]){0,2})?$`)

// Server is one honey-patched web server, and what its decoys hold.
type Server struct {
	Name           string       `toml:"name"`
	Executable     string       `toml:"executable"`
	PIDFile        string       `toml:"pid_file"`
	User           string       `toml:"user"`
	ConfigFile     string       `toml:"config_file"`
	Container      string       `toml:"container,omitempty"`
	Persona        string       `toml:"persona"`
	AcceptModules  []string     `toml:"accept_modules"`
	ReexecCommand  string       `toml:"reexec_command"`
	ReexecInterval Duration     `toml:"reexec_interval"`
	Public         []string     `toml:"public"`
	Exclude        []string     `toml:"exclude"`
	Start          []string     `toml:"start"`
	Listeners      []string     `toml:"listeners"`
	Writable       []string     `toml:"writable"`
	Overlay        string       `toml:"overlay"`
	Backends       []Backend    `toml:"backend"`
	CachedPages    []CachedPage `toml:"cached_page"`
}

// Kind is what is known of the server's program. It is empty if the name is a wrong one.
func (s Server) Kind() *serverconf.Kind {
	kind, _ := webserver.Named(s.Name)
	return kind
}

// Backend is what answers in a decoy where the server expects one of its back ends.
type Backend struct {
	Address  string `toml:"address"`
	Protocol string `toml:"protocol"`
	Page     string `toml:"page"`
	Program  string `toml:"program"`
}

// CachedPage is an entry to plant in a decoy's nginx cache.
type CachedPage struct {
	Directory string `toml:"directory"`
	Levels    string `toml:"levels"`
	Key       string `toml:"key"`
	Page      string `toml:"page"`
}

func (s Server) check() error {
	problems := []error{
		oneOf("name", s.Name, webserver.Names()...),
		CheckPersona(s.Name, s.Persona),
		absolute("executable", s.Executable),
		absolute("pid_file", s.PIDFile),
		absoluteIfSet("config_file", s.ConfigFile),
		within("reexec_interval", s.ReexecInterval.Duration, time.Second, 30*24*time.Hour),
		absolute("public", s.Public...),
		absolute("writable", s.Writable...),
		absoluteIfSet("overlay", s.Overlay),
		within("the number of back ends", len(s.Backends), 0, 64),
	}
	problems = append(problems, s.checkSnapshot())
	for _, backend := range s.Backends {
		problems = append(problems, backend.check())
	}
	for _, page := range s.CachedPages {
		problems = append(problems,
			absolute("cached_page.directory", page.Directory),
			absolute("cached_page.page", page.Page),
			within("the length of cached_page.key", len(page.Key), 1, 200))
		if !cacheLevels.MatchString(page.Levels) {
			problems = append(problems, fmt.Errorf(`cached_page.levels is %q; write it as nginx does, like "1:2"`, page.Levels))
		}
	}
	return errors.Join(problems...)
}

func (b Backend) check() error {
	if _, err := netip.ParseAddrPort(b.Address); err != nil && !filepath.IsAbs(b.Address) {
		return fmt.Errorf(`backend.address is %q; it must be like "127.0.0.1:9000" or "/run/php/php-fpm.sock"`, b.Address)
	}
	if b.Program == "" {
		return errors.Join(oneOf("backend.protocol", b.Protocol, "http", "fastcgi"), absoluteIfSet("backend.page", b.Page))
	}
	if b.Protocol != "" || b.Page != "" {
		return errors.New("a backend has either a program, or a protocol and a page")
	}
	return within("the length of backend.program", len(b.Program), 1, 4000)
}
