package snapshot

// This file decides which of a server's listeners the public reaches. Only those are crawled.

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"kipper/controller/common/serverconf"
)

// origin is one site, by one of its names, at one listener.
type origin struct {
	serverconf.Listen
	host string
	site *serverconf.Site
}

func (o *origin) scheme() string {
	if o.TLS {
		return "https"
	}
	return "http"
}

var usualPorts = map[string]string{"http": "80", "https": "443"}

func (o *origin) port() string { return strconv.Itoa(int(o.Port())) }

// url takes a path and query that are already escaped.
func (o *origin) url(uri string) string {
	return o.scheme() + "://" + strings.TrimSuffix(net.JoinHostPort(o.host, o.port()), ":"+usualPorts[o.scheme()]) + uri
}

// Addresses that carriers and VPNs use among themselves.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

func facesOutside(listen serverconf.Listen) bool {
	address := listen.Addr()
	return address.IsUnspecified() || (address.IsGlobalUnicast() && !address.IsPrivate() && !sharedSpace.Contains(address))
}

// publicRule returns the test for a listener that the public reaches. A firewall may hide other ports
// than the web's, so those count only if the server has neither. A server that is wholly behind
// something else counts only if it has one document root: whoever can attack it can then read that.
func publicRule(layout *serverconf.Layout, listed []string) func(serverconf.Listen) bool {
	if len(listed) > 0 {
		return func(listen serverconf.Listen) bool {
			return slices.ContainsFunc(listed, func(text string) bool { return netip.MustParseAddrPort(text) == listen.AddrPort })
		}
	}
	onWebPort := func(listen serverconf.Listen) bool {
		return facesOutside(listen) && (listen.Port() == 80 || listen.Port() == 443)
	}
	for _, rule := range []func(serverconf.Listen) bool{onWebPort, facesOutside} {
		if slices.ContainsFunc(layout.Sites, func(site *serverconf.Site) bool { return slices.ContainsFunc(site.Listens, rule) }) {
			return rule
		}
	}
	isOneSite := len(layout.Sites) == 1 || (layout.Server.SameRootIsSameSite && len(layout.Roots()) == 1)
	return func(serverconf.Listen) bool { return isOneSite }
}

// Hidden describes the sites that no crawl visits.
func Hidden(layout *serverconf.Layout, listed []string) (notes []string) {
	isPublic := publicRule(layout, listed)
	for _, site := range layout.Sites {
		if len(site.Listens) > 0 && !slices.ContainsFunc(site.Listens, isPublic) {
			notes = append(notes, fmt.Sprintf("the site at %s, on %s", site.Place, site.Listens[0].AddrPort))
		}
	}
	return notes
}

// isHeld reports whether one of the master's sockets takes a listener's connections.
func isHeld(listen serverconf.Listen, sockets []netip.AddrPort) bool {
	return slices.ContainsFunc(sockets, func(socket netip.AddrPort) bool {
		isWider := socket.Addr() == netip.IPv6Unspecified() || (socket.Addr().IsUnspecified() && listen.Addr().Is4())
		return socket == listen.AddrPort || (isWider && socket.Port() == listen.Port())
	})
}

// origins are all that a visitor can ask for. For each name, the first is the best: TLS, then IPv4.
type origins struct {
	all    []*origin
	byHost map[string][]*origin
}

func findOrigins(layout *serverconf.Layout, isVisited func(serverconf.Listen) bool) *origins {
	found := &origins{byHost: map[string][]*origin{}}
	hostname, _ := os.Hostname()
	for _, site := range layout.Sites {
		names := site.Names
		if len(names) == 0 {
			names = []string{strings.ToLower(hostname)}
		}
		for _, name := range names {
			for _, listen := range site.Listens {
				if isVisited(listen) {
					found.all = append(found.all, &origin{listen, name, site})
				}
			}
		}
	}
	rank := func(each *origin) (worse int) {
		for _, isWorse := range []bool{len(each.site.Names) == 0, !each.TLS, each.Addr().Is6()} {
			worse *= 2
			if isWorse {
				worse++
			}
		}
		return worse
	}
	slices.SortStableFunc(found.all, func(a, b *origin) int { return cmp.Compare(rank(a), rank(b)) })
	for _, each := range found.all {
		found.byHost[each.host] = append(found.byHost[each.host], each)
	}
	return found
}

// fronts has the best origin of each site.
func (o *origins) fronts() (best []*origin) {
	seen := map[*serverconf.Site]bool{}
	for _, each := range o.all {
		if !seen[each.site] {
			seen[each.site], best = true, append(best, each)
		}
	}
	return best
}

// of returns the best origin of the site that a link leads to, or nil if it leads elsewhere.
func (o *origins) of(link *url.URL) *origin {
	named := o.byHost[strings.ToLower(link.Hostname())]
	if len(named) == 0 || usualPorts[link.Scheme] == "" {
		return nil
	}
	port := cmp.Or(link.Port(), usualPorts[link.Scheme])
	if at := slices.IndexFunc(named, func(each *origin) bool { return each.port() == port }); at >= 0 {
		return named[slices.IndexFunc(named, func(each *origin) bool { return each.site == named[at].site })]
	}
	if link.Port() != "" {
		return nil
	}
	// Something in front of the server may take the usual ports.
	return named[0]
}

// addName makes a name that the configuration lacks lead to the same listeners as other origins do.
func (o *origins) addName(name string, like []*origin) {
	name = strings.ToLower(name)
	if len(o.byHost[name]) == 0 {
		for _, each := range like {
			o.byHost[name] = append(o.byHost[name], &origin{each.Listen, name, each.site})
		}
	}
}

// unnamed are the origins that are likeliest to take a name that the configuration lacks.
func (o *origins) unnamed() []*origin {
	last := o.all[len(o.all)-1]
	if len(last.site.Names) > 0 {
		last = o.all[0]
	}
	return o.byHost[last.host]
}

// Front is where a local client best reaches one site. Without a socket, the running server does not listen for it.
type Front struct {
	Site *serverconf.Site
	Host string
	serverconf.Listen
	HasSocket bool
}

// Fronts has one for each site that listens, on the given port if that is not 0. Public ones come first.
func Fronts(layout *serverconf.Layout, listed []string, sockets []netip.AddrPort, port uint16) (fronts []Front) {
	isPublic, seen := publicRule(layout, listed), map[*serverconf.Site]bool{}
	isOpen := func(listen serverconf.Listen) bool { return isHeld(listen, sockets) }
	for _, rule := range []func(serverconf.Listen) bool{
		func(listen serverconf.Listen) bool { return isOpen(listen) && isPublic(listen) }, isOpen, func(serverconf.Listen) bool { return true },
	} {
		for _, best := range findOrigins(layout, func(listen serverconf.Listen) bool {
			return rule(listen) && cmp.Or(port, listen.Port()) == listen.Port()
		}).fronts() {
			if !seen[best.site] {
				seen[best.site], fronts = true, append(fronts, Front{best.site, best.host, best.Listen, isOpen(best.Listen)})
			}
		}
	}
	return fronts
}

func (f Front) String() string { return (&origin{f.Listen, f.Host, f.Site}).url("") }
