package snapshot

// A server may favour loopback, private networks, and a client that has the server's own address. So
// the visitor comes from an address for documentation, which a route makes local while it is in use.

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
)

// Of each pair, the visitor has the second address, and reaches wildcard listeners at the first.
var pair4, pair6 = plan.Crawler[0], plan.Crawler[1]

const (
	loopbackIndex = 1
	// routeMark tells these routes from others. Each has its maker's process id as its metric.
	routeMark = 213
)

// outside is the visitor's place in the server's network.
type outside struct {
	namespace *os.File
	netlink   *netlink.Handle
	routes    []*netlink.Route
}

func goOutside(master *linux.Process) (_ *outside, err error) {
	namespaces, err := master.Namespaces("net")
	if err != nil {
		return nil, err
	}
	place := &outside{namespace: namespaces[0]}
	if place.netlink, err = netlink.NewHandleAt(netns.NsHandle(place.namespace.Fd()), unix.NETLINK_ROUTE); err != nil {
		place.namespace.Close()
		return nil, err
	}
	place.removeStaleRoutes()
	for _, pair := range []netip.Prefix{pair4, pair6} {
		route := &netlink.Route{
			Dst:       &net.IPNet{IP: pair.Addr().AsSlice(), Mask: net.CIDRMask(pair.Bits(), pair.Addr().BitLen())},
			LinkIndex: loopbackIndex, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
			Protocol: routeMark, Priority: os.Getpid(),
		}
		// A host can have IPv6 switched off.
		if err := place.netlink.RouteReplace(route); err == nil {
			place.routes = append(place.routes, route)
		} else if pair == pair4 {
			place.close()
			return nil, fmt.Errorf("making %s local for the crawl: %w", pair, err)
		}
	}
	return place, nil
}

// removeStaleRoutes clears up after crawls that were killed.
func (o *outside) removeStaleRoutes() {
	ours := &netlink.Route{Table: unix.RT_TABLE_LOCAL, Protocol: routeMark}
	routes, _ := o.netlink.RouteListFiltered(netlink.FAMILY_ALL, ours, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_PROTOCOL)
	for _, route := range routes {
		isOurs := route.Dst.String() == pair4.String() || route.Dst.String() == pair6.String()
		if isOurs && errors.Is(unix.Kill(route.Priority, 0), unix.ESRCH) {
			_ = o.netlink.RouteDel(&route)
		}
	}
}

func (o *outside) close() {
	for _, route := range o.routes {
		_ = o.netlink.RouteDel(route)
	}
	o.netlink.Close()
	o.namespace.Close()
}

// ends returns the two addresses of a connection to a listener.
func ends(listener netip.AddrPort) (from netip.Addr, to netip.AddrPort) {
	pair := pair4
	if listener.Addr().Is6() {
		pair = pair6
	}
	if listener.Addr().IsUnspecified() {
		listener = netip.AddrPortFrom(pair.Addr(), listener.Port())
	}
	return pair.Addr().Next(), listener
}

// reaches reports whether a connection to a listener would stay on this host.
func (o *outside) reaches(listener netip.AddrPort) bool {
	_, to := ends(listener)
	routes, err := o.netlink.RouteGet(to.Addr().AsSlice())
	return err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL
}
