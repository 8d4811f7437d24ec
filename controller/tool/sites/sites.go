// Package sites is a running server's sites, as `kipper init` finds them, and whether an attack on each would reach a decoy.
package sites

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/config"
	"kipper/controller/common/serverconf"
	"kipper/controller/task/production"
	"kipper/controller/task/snapshot"
	"kipper/patches"
)

// Server is one that runs.
type Server struct {
	*production.Server
	Layout  *serverconf.Layout
	Sockets []netip.AddrPort
	// These go by what the master has loaded, which may not be what is installed.
	IsHoneyPatched, HasModule bool
	// IsHere means that it is in this process's network.
	IsHere bool

	// shared has what each patch's setting finds outside all sites.
	shared map[string]*setting
}

// Examine needs root.
func Examine(configured config.Server) (*Server, error) {
	resolved, err := production.Resolve(configured)
	if err != nil {
		return nil, err
	}
	master, err := resolved.Master()
	if err != nil {
		return nil, fmt.Errorf("%s is not running: %w\nhint: start it, or correct its pid_file", configured.Name, err)
	}
	defer master.Close()
	server := &Server{Server: resolved, shared: map[string]*setting{}}
	if server.Sockets, err = production.Listeners(master); err != nil {
		return nil, err
	}
	maps, err := os.ReadFile(master.Path("maps"))
	if err != nil {
		return nil, err
	}
	own := configured.Kind().Modules.Own
	server.IsHoneyPatched, server.HasModule = strings.Contains(string(maps), "/libhp.so"), own != "" && strings.Contains(string(maps), own+".so")
	ours, _ := os.Readlink("/proc/self/ns/net")
	theirs, _ := os.Readlink(master.Path("ns/net"))
	server.IsHere = ours == theirs
	configuration, err := resolved.ReadConfig()
	if err != nil {
		return nil, err
	}
	server.Layout = configuration.Layout()
	return server, nil
}

// Fronts lists its sites, or those on one port.
func (s *Server) Fronts(port uint16) []snapshot.Front {
	return snapshot.Fronts(s.Layout, s.Listeners, s.Sockets, port)
}

// IsBehindProxy reports whether the site takes its clients' addresses from a header.
func (s *Server) IsBehindProxy(site *serverconf.Site) bool {
	from := s.Kind().Setup.ClientFrom(slices.Concat(s.Layout.Shared, site.Own))
	return from != "" && from != serverconf.ProxyProtocol
}

// setting is what a patch's pattern has found: whether any statement, and under which paths.
type setting struct {
	pattern  *regexp.Regexp
	isFound  bool
	prefixes []string
}

// line is a statement as a manifest's setting sees it.
func line(statement *serverconf.Statement) string {
	text := strings.Join(statement.Words, " ")
	switch {
	case statement.Block != nil && statement.Block.Words[0] == "location":
		return strings.Join(statement.Block.Words, " ") + " { " + text
	case statement.IsEntry:
		return statement.Directive() + " " + text
	}
	return text
}

func (s setting) with(statements serverconf.Statements) setting {
	for _, statement := range statements {
		match := s.pattern.FindStringSubmatch(line(statement))
		s.isFound = s.isFound || match != nil
		if len(match) > 1 && match[1] != "" {
			s.prefixes = append(slices.Clip(s.prefixes), match[1])
		}
	}
	return s
}

// Setting reports whether a site has what a patch needs, and under which path.
func (s *Server) Setting(patch patches.Patch, site *serverconf.Site) (prefix string, found bool) {
	if patch.Setting == "" {
		return patch.Prefix, true
	}
	if s.shared[patch.ID] == nil {
		// A layout has none of a table's entries.
		entries := slices.DeleteFunc(slices.Clone(s.Layout.Statements), func(each *serverconf.Statement) bool { return !each.IsEntry })
		s.shared[patch.ID] = new(setting{pattern: regexp.MustCompile(patch.Setting)}.with(s.Layout.Shared).with(entries))
	}
	all := s.shared[patch.ID].with(site.Own)
	if len(all.prefixes) == 0 || slices.Contains(all.prefixes, patch.Prefix) {
		return patch.Prefix, all.isFound
	}
	return all.prefixes[len(all.prefixes)-1], all.isFound
}
