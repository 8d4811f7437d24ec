// Package survey finds a host's web servers and what they serve, and drafts Kipper's configuration.
package survey

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/config"
	"kipper/controller/serverconf"
	"kipper/controller/stock"
	"kipper/controller/worker"
	"kipper/patches"
)

// Server is what was found of one web server.
type Server struct {
	config.Server
	HoneyPatched, Running bool
	Sites                 []Site
	// Restricted are document roots that not every visitor may read, and so are not Public.
	Restricted []string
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
	Names []string
	Place string
	Keys  []string
	// ClientHeader is set if a CDN or another proxy fronts the site. What comes through it is only observed.
	ClientHeader string
}

// Installed names the servers that have both Debian's program and Debian's configuration.
func Installed() (names []string) {
	for _, name := range patches.Servers {
		if exists(dialects[name].executable) && exists(serverconf.DefaultFile[name]) {
			names = append(names, name)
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
	if err := patches.CheckServer(name); err != nil {
		return nil, err
	}
	dialect := dialects[name]
	server := &Server{Server: config.Server{Name: name, Writable: slices.Clone(dialect.writable)}}
	server.Executable, _ = filepath.Abs(cmp.Or(executable, dialect.executable))
	server.ConfigFile, _ = filepath.Abs(cmp.Or(configFile, serverconf.DefaultFile[name]))
	all, err := serverconf.Read(name, server.ConfigFile)
	if err != nil {
		return nil, err
	}
	if server.HoneyPatched, err = stock.HoneyPatched(server.Executable); err != nil {
		return nil, fmt.Errorf("%s's program: %w\nhint: name it with --executable", name, err)
	}

	base := cmp.Or(serverconf.Base(all), filepath.Dir(server.ConfigFile))
	shared, sites := split(name, all)
	// lighttpd's top level is a site of its own, as is Apache's where it has no other.
	if name == "lighttpd" || (name == "apache" && len(sites) == 0) {
		sites = slices.Insert(sites, 0, statements{})
	}
	server.PIDFile, server.User = dialect.process(shared, server.ConfigFile)
	server.PIDFile = under(base, server.PIDFile)
	for _, own := range sites {
		header, err := server.addProxies(dialect, base, shared, own)
		if err != nil {
			return nil, err
		}
		server.addSite(dialect, base, header, shared, own)
	}
	server.settleContent()
	for _, words := range statements(all).values(dialect.scratch...) {
		// Shared folders such as /tmp are writable as they are.
		if folder := under(base, words[0]); strings.Count(folder, "/") > 1 && folder != "/var/tmp" {
			server.Writable = unique(append(server.Writable, folder))
		}
	}
	server.Backends, server.KernelTLS = backends(statements(all).words(dialect.backends...)), dialect.kernelTLS(all)
	server.lookAtProcess()
	return server, nil
}

func under(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

var hostName = regexp.MustCompile(`^[\w*.-]*[a-z0-9][\w*.:-]*$`)

func (s *Server) addSite(dialect dialect, base, clientHeader string, shared, own statements) {
	// A site's own directives replace the shared ones.
	inherited := func(directives []string) []string {
		if words := own.words(directives...); len(words) > 0 {
			return words
		}
		return shared.words(directives...)
	}
	both := slices.Concat(shared, own)
	site := Site{Place: s.ConfigFile, ClientHeader: clientHeader}
	if len(own) > 0 {
		site.Place = own[0].Place()
	}
	for _, words := range own.values(dialect.names...) {
		if s.Name == "lighttpd" {
			if words[0] != "host" {
				continue
			}
			words = words[len(words)-1:]
		}
		site.Names = append(site.Names, slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !hostName.MatchString(word) })...)
	}
	for _, key := range inherited(dialect.keys) {
		// nginx can hold the key itself in place of a path.
		if !strings.HasPrefix(key, "data:") {
			site.Keys = append(site.Keys, under(base, key))
		}
	}

	folders := inherited(dialect.roots)
	for _, words := range both.values(dialect.aliases...) {
		folders = append(folders, words[len(words)-1])
	}
	for _, folder := range folders {
		if folder = under(base, folder); !isContent(folder) {
			continue
		} else if dialect.restricts(both) || (s.Name == "apache" && hasAccessFile(folder)) {
			s.Restricted = append(s.Restricted, folder)
		} else {
			s.Public = append(s.Public, folder)
		}
	}
	s.Sites = append(s.Sites, site)
}

var notContent = regexp.MustCompile(`^/([^/]*|var/lib|usr/share|etc/.*)$|/cgi-bin$`)

func isContent(folder string) bool {
	info, err := os.Stat(folder)
	return err == nil && info.IsDir() && !notContent.MatchString(folder)
}

var accessRule = regexp.MustCompile(`(?im)^\s*(AuthType|Require|Deny)\s`)

// hasAccessFile also says yes if the folder is too large to tell.
func hasAccessFile(folder string) (found bool) {
	const maxEntries = 200_000
	entries := 0
	_ = filepath.WalkDir(folder+"/", func(path string, entry fs.DirEntry, err error) error {
		if entries++; err == nil && entry.Name() == ".htaccess" {
			text, _ := serverconf.ReadFile(path)
			found = accessRule.Match(text)
		}
		if found = found || entries > maxEntries; found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

func contains(outer, inner string) bool { return strings.HasPrefix(inner+"/", outer+"/") }

// settleContent lets no public folder overlap a restricted one, or lie in another public one.
func (s *Server) settleContent() {
	s.Restricted = unique(s.Restricted)
	var open []string
	for _, folder := range unique(s.Public) {
		if slices.ContainsFunc(s.Restricted, func(other string) bool { return contains(folder, other) || contains(other, folder) }) {
			s.Restricted = unique(append(s.Restricted, folder))
		} else {
			open = append(open, folder)
		}
	}
	s.Public = slices.DeleteFunc(slices.Clone(open), func(folder string) bool {
		return slices.ContainsFunc(open, func(other string) bool { return other != folder && contains(other, folder) })
	})
}

var (
	tcpBackend  = regexp.MustCompile(`^(?:proxy:)?(?:(http|fcgi)://)?(?:[^/@]*@)?([\d.]+:\d+|\[[\da-fA-F:]+\]:\d+|localhost:\d+)(?:/|$)`)
	unixBackend = regexp.MustCompile(`^(?:proxy:)?(?:(http)://)?unix:(/[^:|]+)(?:\|(http|fcgi):)?`)
)

// backends finds those that are given by address. A word without a scheme is nginx's fastcgi_pass.
func backends(words []string) (found []config.Backend) {
	const maxBackends = 64
	for _, word := range words {
		match := tcpBackend.FindStringSubmatch(word)
		if match == nil {
			match = unixBackend.FindStringSubmatch(word)
		}
		if match == nil {
			continue
		}
		backend := config.Backend{Address: strings.Replace(match[2], "localhost:", "127.0.0.1:", 1), Protocol: "fastcgi"}
		if slices.Contains(match[1:], "http") {
			backend.Protocol = "http"
		}
		_, err := netip.ParseAddrPort(backend.Address)
		if (err == nil || filepath.IsAbs(backend.Address)) && len(found) < maxBackends &&
			!slices.ContainsFunc(found, func(other config.Backend) bool { return other.Address == backend.Address }) {
			found = append(found, backend)
		}
	}
	return found
}

func (s *Server) lookAtProcess() {
	resolved, err := worker.Resolve(s.Server)
	if err != nil {
		return
	}
	master, err := resolved.Master()
	if err != nil {
		return
	}
	defer master.Close()
	maps, _ := os.ReadFile(master.Path("maps"))
	s.Running, s.Uncovered = true, worker.UncoveredModules(s.Name, maps, nil)
}
