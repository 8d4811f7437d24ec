package serverconf

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Layout is what a configuration serves, and where.
type Layout struct {
	*Config
	Sites []*Site
	// Shared are the statements outside any site.
	Shared Statements
	// Doubts say what could not be understood, each with its place.
	Doubts []string
	// sharedNamed keeps what SharedNamed found, since every site asks for the same directives.
	sharedNamed map[string]Statements
}

// Site is one virtual host.
type Site struct {
	Place   string
	Own     Statements
	Names   []string
	Listens []Listen
	Mounts  []Mount
	// Indexes are the names of the files that answer for a folder, and ErrorPages the URLs of those for errors.
	Indexes, ErrorPages []string
	Backends            []Backend
}

// Listen is where a site answers. An unspecified address stands for any.
type Listen struct {
	netip.AddrPort
	TLS, ProxyProtocol bool
}

// Mount maps the URLs that start with a prefix to a folder.
type Mount struct{ URL, Folder string }

// Backend is a program that a site passes requests to.
type Backend struct {
	// Address is HOST:PORT or a socket's path, and Protocol "http" or "fastcgi".
	Address, Protocol string
	// Host is the name that the back end may be asked by. If From is set, URLs that start with it reach
	// the back end with To in its place.
	Host, From, To string
}

// Layout works out the sites.
func (c *Config) Layout() *Layout {
	layout := &Layout{Config: c, sharedNamed: map[string]Statements{}}
	c.Server.AddSites(layout)
	layout.Doubts = Unique(layout.Doubts)
	return layout
}

// Roots are the sites' document roots.
func (l *Layout) Roots() (folders []string) {
	for _, site := range l.Sites {
		folders = append(folders, site.Roots()...)
	}
	return Unique(folders)
}

// Roots are the folders that a site's URLs map to as they are.
func (s *Site) Roots() (folders []string) {
	for _, mount := range s.Mounts {
		if mount.URL == "/" {
			folders = append(folders, mount.Folder)
		}
	}
	return folders
}

// Inherited returns a site's own statements of these directives, or else the shared ones.
func (l *Layout) Inherited(site *Site, directives ...string) Statements {
	if own := site.Own.Named(directives...); len(own) > 0 {
		return own
	}
	return l.SharedNamed(directives...)
}

// SharedNamed is Shared.Named, worked out once. Only one goroutine may use it, or Inherited, at a time.
func (l *Layout) SharedNamed(directives ...string) Statements {
	key := strings.Join(directives, " ")
	if _, isKnown := l.sharedNamed[key]; !isKnown {
		l.sharedNamed[key] = slices.Clip(l.Shared.Named(directives...))
	}
	return l.sharedNamed[key]
}

// Divide gives each statement to the site whose block it lies in, or else to Shared.
func (l *Layout) Divide(opensSite func(*Statement) bool) {
	siteOf := map[*Statement]*Site{}
	for _, statement := range l.Statements {
		// A table says nothing of the layout, and can have very many lines.
		if statement.IsEntry {
			continue
		}
		site := siteOf[statement.Block]
		if opensSite(statement) {
			site = &Site{Place: statement.Place()}
			l.Sites = append(l.Sites, site)
		}
		siteOf[statement] = site
		if site == nil {
			l.Shared = append(l.Shared, statement)
		} else {
			site.Own = append(site.Own, statement)
		}
	}
}

// Doubts that the servers have in common.
const (
	NamedListener  = "it listens at a name, not an address"
	VaryingFolder  = "its folder depends on the request, so a decoy gets none of its files"
	VaryingBackend = "its back end depends on the request, and gets no stand-in"
	OtherProtocol  = "no stand-in speaks its back end's protocol"
)

// Doubt notes what could not be understood of a statement.
func (l *Layout) Doubt(statement *Statement, what string) {
	l.Doubts = append(l.Doubts, fmt.Sprintf("%s: %s", statement.Place(), what))
}

var hostName = regexp.MustCompile(`^[a-z0-9]([\w.-]*[a-z0-9])?$`)

// AddNames takes the words that are whole host names, and no patterns.
func (s *Site) AddNames(words ...string) {
	for _, word := range words {
		if name := strings.ToLower(word); hostName.MatchString(name) && !slices.Contains(s.Names, name) {
			s.Names = append(s.Names, name)
		}
	}
}

// AddMount maps a URL to a folder of the configuration's.
func (l *Layout) AddMount(site *Site, url, folder string) {
	if mount := (Mount{url, l.Path(folder)}); !slices.Contains(site.Mounts, mount) {
		site.Mounts = append(site.Mounts, mount)
	}
}

var hostPort = regexp.MustCompile(`^(\[[^\]]*\]|[^:]*)(?::(\d+|\*))?$`)

// Endpoint reads PORT, HOST or HOST:PORT.
func Endpoint(text string, usualPort uint16) (_ netip.AddrPort, understood bool) {
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(port)), true
	}
	parts := hostPort.FindStringSubmatch(text)
	if parts == nil {
		return netip.AddrPort{}, false
	}
	if port, err := strconv.ParseUint(parts[2], 10, 16); err == nil {
		usualPort = uint16(port)
	}
	host := strings.NewReplacer("[", "", "]", "", "localhost", "127.0.0.1").Replace(parts[1])
	if host == "" || host == "*" || host == "_default_" {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), usualPort), true
	}
	address, err := netip.ParseAddr(host)
	return netip.AddrPortFrom(address, usualPort), err == nil
}

// WithPort adds the usual port to a host that has none.
func WithPort(host, usual string) string {
	if parts := hostPort.FindStringSubmatch(host); parts != nil && parts[2] == "" {
		return host + ":" + usual
	}
	return host
}
