// Package setup finds a host's web servers and what they serve, and drafts Kipper's configuration.
package setup

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver"
	"kipper/controller/task/production"
	"kipper/controller/task/snapshot"
)

const (
	maxBackends   = 64
	lookupTimeout = 5 * time.Second
)

// Server is what was found of one web server.
type Server struct {
	config.Server
	HoneyPatched, Running bool
	Sites                 []Site
	// Hidden are the sites that no snapshot visits, and Doubts what could not be understood.
	Hidden, Doubts []string
	// Proxies name clients in a header, and Balancers by the PROXY protocol.
	Proxies, Balancers []string
	// UnlistedProxies are trusted too, but not by an address that shared_proxies can hold.
	UnlistedProxies []string
	Uncovered       []string
	// KernelTLS says how to switch it off, if it may be on.
	KernelTLS string
}

// Site is one virtual host.
type Site struct {
	Names       []string
	Place       string
	Keys, Roots []string
	// ClientHeader is set if a CDN or another proxy fronts the site. What comes through it is lent, and never moved.
	ClientHeader string
}

// Installed names the servers that have both Debian's program and Debian's configuration.
func Installed() (names []string) {
	for _, kind := range webserver.All {
		if exists(kind.Setup.Executable) && exists(kind.Setup.ConfigFile) {
			names = append(names, kind.Name)
		}
	}
	return names
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Examine reads one server's configuration. Empty paths stand for Debian's.
func Examine(name, executable, configFile string) (*Server, error) {
	kind, err := webserver.Named(name)
	if err != nil {
		return nil, err
	}
	server := &Server{Server: config.Server{Name: name, Writable: slices.Clone(kind.Setup.Writable)}}
	server.Executable, _ = filepath.Abs(cmp.Or(executable, kind.Setup.Executable))
	server.ConfigFile, _ = filepath.Abs(cmp.Or(configFile, kind.Setup.ConfigFile))
	if server.HoneyPatched, err = production.HoneyPatched(server.Executable); err != nil {
		return nil, fmt.Errorf("%s's program: %w\nhint: name it with --executable", name, err)
	}
	layout, err := server.readLayout(kind.Setup)
	if err != nil {
		return nil, err
	}
	server.Hidden, server.Doubts = snapshot.Hidden(layout, nil), layout.Doubts
	for _, site := range layout.Sites {
		header, err := server.addProxies(layout, site.Own)
		if err != nil {
			return nil, err
		}
		server.addSite(layout, site, header)
	}
	for _, statement := range layout.Statements.Named(kind.Setup.Scratch...) {
		// Shared folders such as /tmp are writable as they are.
		if folder := layout.Path(statement.Words[1]); strings.Count(folder, "/") > 1 && folder != "/var/tmp" {
			server.Writable = serverconf.Unique(append(server.Writable, folder))
		}
	}
	server.KernelTLS = kind.Setup.KernelTLS(layout.Statements)
	return server, nil
}

// readLayout reads the configuration to find the master, and then again with what that was started with.
func (s *Server) readLayout(usual serverconf.Setup) (*serverconf.Layout, error) {
	s.PIDFile, s.User = usual.PIDFile, usual.User
	read := func() (*serverconf.Layout, error) {
		resolved, err := production.Resolve(s.Server)
		if err != nil {
			return nil, err
		}
		configuration, err := resolved.ReadConfig()
		if err != nil {
			return nil, err
		}
		layout := configuration.Layout()
		s.PIDFile = layout.Path(layout.Shared.Last(usual.PIDDirective, usual.PIDFile))
		s.User = layout.Shared.Last(usual.UserDirective, usual.User)
		return layout, nil
	}
	layout, err := read()
	if err != nil {
		return nil, err
	}
	s.examineMaster()
	if s.Running && s.PIDFile != usual.PIDFile {
		return read()
	}
	return layout, nil
}

func (s *Server) addSite(layout *serverconf.Layout, found *serverconf.Site, clientHeader string) {
	site := Site{Names: found.Names, Place: found.Place, Roots: found.Roots(), ClientHeader: clientHeader}
	keys := layout.Server.Setup.Keys
	for _, key := range layout.Inherited(found, keys...).Words(keys...) {
		// nginx can hold the key itself in place of a path.
		if !strings.HasPrefix(key, "data:") {
			site.Keys = append(site.Keys, layout.KeyPath(key))
		}
	}
	s.Sites = append(s.Sites, site)
	for _, backend := range found.Backends {
		addresses := addressesOf(backend.Address)
		if len(addresses) == 0 {
			doubt := fmt.Sprintf("%s: the back end %s has no address, and gets no stand-in", found.Place, backend.Address)
			s.Doubts = serverconf.Unique(append(s.Doubts, doubt))
		}
		for _, address := range addresses {
			s.addBackend(config.Backend{Address: address, Protocol: backend.Protocol})
		}
	}
}

func (s *Server) addBackend(backend config.Backend) {
	if slices.ContainsFunc(s.Backends, func(other config.Backend) bool { return other.Address == backend.Address }) {
		return
	}
	if len(s.Backends) < maxBackends {
		s.Backends = append(s.Backends, backend)
	} else {
		s.Doubts = serverconf.Unique(append(s.Doubts, "only the first 64 back ends get a stand-in"))
	}
}

// addressesOf looks a back end's name up, as the server did when it started.
func addressesOf(backend string) (addresses []string) {
	if filepath.IsAbs(backend) {
		return []string{backend}
	}
	host, portText, _ := net.SplitHostPort(backend)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, address := range found {
		addresses = append(addresses, netip.AddrPortFrom(address.Unmap(), uint16(port)).String())
	}
	return addresses
}

func (s *Server) examineMaster() {
	resolved, err := production.Resolve(s.Server)
	if err != nil {
		return
	}
	master, err := resolved.Master()
	if err != nil {
		return
	}
	defer master.Close()
	maps, _ := os.ReadFile(master.Path("maps"))
	s.Running, s.Uncovered = true, resolved.Running.UnacceptedIn(maps)
}
