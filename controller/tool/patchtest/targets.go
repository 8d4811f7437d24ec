package patchtest

// This file finds where probes can go: only to the server's own sockets, and never to another program or host.

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
	"kipper/controller/task/production"
	"kipper/controller/task/snapshot"
	"kipper/controller/tool/probe"
	"kipper/patches"
)

// MaxSites is how many are tested in one run.
const MaxSites = 20

// Site is one that answers.
type Site struct {
	snapshot.Front
	// Banner is its Server header. AsProxy means that probes get a proxy's header, and Fired that one has reached a patch.
	Banner         string
	AsProxy, Fired bool

	target probe.Target
}

// fronts are the sites that the options name. A name or a port that no site has is tried on the server's sockets.
func (t *Tester) fronts() (fronts []snapshot.Front) {
	host := t.options.Host
	for _, front := range t.server.Fronts(t.options.Port) {
		if front.HasSocket && (host == "" || slices.Contains(front.Site.Names, host)) {
			front.Host = cmp.Or(host, front.Host)
			fronts = append(fronts, front)
		}
	}
	if fronts != nil {
		return fronts
	}
	anySite := &serverconf.Site{Own: t.server.Layout.Statements}
	for _, socket := range t.server.Sockets {
		if cmp.Or(t.options.Port, socket.Port()) == socket.Port() {
			return []snapshot.Front{{Site: anySite, Host: cmp.Or(host, "localhost"), Listen: serverconf.Listen{AddrPort: socket}}}
		}
	}
	return nil
}

func (t *Tester) findSites() error {
	fronts := t.fronts()
	if len(fronts) == 0 {
		return fmt.Errorf("%s does not listen on port %d, but at %v", t.server.Name, t.options.Port, t.server.Sockets)
	}
	t.Untested = max(0, len(fronts)-MaxSites)
	for _, front := range fronts[:len(fronts)-t.Untested] {
		if site, err := t.greet(front); err != nil {
			t.Silent = append(t.Silent, err)
		} else {
			t.Sites = append(t.Sites, site)
		}
	}
	return nil
}

// socketOf prefers the very address that a site listens at to a wider socket's loopback.
func (t *Tester) socketOf(listen netip.AddrPort) netip.AddrPort {
	isOnPort := func(socket netip.AddrPort) bool { return socket.Port() == listen.Port() }
	if at := slices.IndexFunc(t.server.Sockets, isOnPort); listen.Addr().IsUnspecified() && !slices.Contains(t.server.Sockets, listen) {
		listen = t.server.Sockets[at]
	}
	return production.OverLoopback([]netip.AddrPort{listen})[0]
}

func (t *Tester) greet(front snapshot.Front) (*Site, error) {
	address := t.socketOf(front.AddrPort)
	if t.settings.Admission.Ignore.Planned().Contain(address.Addr()) {
		return nil, fmt.Errorf("admission.ignore lists %s, which the probes of %s would come from", address.Addr(), front)
	}
	site := &Site{Front: front, AsProxy: t.options.Via == ViaProxy || (t.options.Via == "" && t.server.IsBehindProxy(front.Site))}
	// TLS goes first, as a TLS port answers plain text too, with an error.
	for _, site.TLS = range []bool{true, false} {
		site.target = probe.Target{Address: address, Host: front.Host, TLS: site.TLS, Timeout: requestTimeout, Dial: site.dial}
		if result, err := site.target.Send(patches.Probe{Request: "HEAD /"}); err == nil && result.Status != 0 {
			site.Banner, site.target.Dial = result.Header.Get("Server"), func(address netip.AddrPort) (net.Conn, error) { return t.dialAsTest(site, address) }
			return site, nil
		}
	}
	return nil, fmt.Errorf("%s gives no HTTP answer for %s at %s", t.server.Name, front.Host, address)
}

func (s *Site) dial(address netip.AddrPort) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", address.String(), requestTimeout)
	if err == nil && s.ProxyProtocol {
		// If this fails, so does the request.
		_, _ = conn.Write(snapshot.ProxyLine(conn))
	}
	return conn, err
}

func (t *Tester) dialAsTest(site *Site, address netip.AddrPort) (net.Conn, error) {
	conn, err := site.dial(address)
	if err != nil {
		return nil, err
	}
	if err := t.controller.ExpectTest(conn); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// asSent returns the probes as the site's own clients would get them there.
func (s *Site) asSent(probes []patches.Probe, from, to string) []patches.Probe {
	probes = slices.Clone(moved(probes, from, to))
	for i := 0; s.AsProxy && i < len(probes); i++ {
		probes[i].Request = strings.TrimRight(probes[i].Request, "\n") + "\nVia: 1.1 kipper-test"
	}
	return probes
}

// moved returns the probes with another path in place of the demo site's.
func moved(probes []patches.Probe, from, to string) []patches.Probe {
	if from == "" {
		return probes
	}
	if strings.HasSuffix(from, "/") && !strings.HasSuffix(to, "/") {
		to += "/"
	}
	probes = slices.Clone(probes)
	for i := range probes {
		probes[i].Request = strings.ReplaceAll(probes[i].Request, " "+from, " "+to)
	}
	return probes
}
