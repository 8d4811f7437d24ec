// Package network gives a decoy its only link: a veth to a gateway namespace that takes every
// address for its own and has no route anywhere. The host's routes and firewall are not touched.
package network

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/serverhost"
	"kipper/controller/monitor/decoy/network"
)

const (
	linkName             = "eth0"
	loopbackIndex        = 1
	maxHostAddresses     = 16
	maxClosedConnections = "4096"
)

// All of a decoy's traffic goes by these, so that a scan cannot fill the kernel's table of
// neighbours, which the host shares.
var routers = []netip.Addr{netip.MustParseAddr("169.254.0.1"), netip.MustParseAddr("fe80::1")}

// end is one side of the link.
type end struct {
	namespace *os.File
	netlink   *netlink.Handle
	link      netlink.Link
}

func (e *end) open() (err error) {
	e.netlink, err = netlink.NewHandleAt(netns.NsHandle(e.namespace.Fd()), unix.NETLINK_ROUTE)
	return err
}

// Network is one decoy's network. It lasts as long as the gateway's namespace is open somewhere.
type Network struct {
	network.Network
	decoy, gateway end
}

// Addresses returns those that a decoy shows: the host's, and those of the server's own container.
func Addresses(home serverhost.Host) []netip.Prefix {
	prefixes := ownAddresses()
	if home != "" {
		// If the container is not running, a hand-off adds the address that it needs.
		_ = linux.OnThread(func() error {
			namespace, err := home.Open("ns/net")
			if err != nil {
				return err
			}
			defer namespace.Close()
			if err = linux.Enter(namespace); err == nil {
				prefixes = append(prefixes, ownAddresses()...)
			}
			return err
		})
	}
	// Without an address, a decoy could not even try to connect out.
	if !slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Addr().Is4() }) {
		prefixes = append(prefixes, netip.MustParsePrefix("198.19.0.2/24"))
	}
	return prefixes
}

// ownAddresses are those of the calling thread's namespace.
func ownAddresses() (prefixes []netip.Prefix) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		prefix, err := netip.ParsePrefix(address.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() && len(prefixes) < maxHostAddresses {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// Attach links a container to a new gateway, and gives it the addresses.
func Attach(init *linux.Process, addresses []netip.Prefix) (_ *Network, err error) {
	n := &Network{}
	defer func() {
		if err != nil {
			n.Close()
			err = fmt.Errorf("making the decoy's network: %w", err)
		}
	}()
	namespaces, err := init.Namespaces("net")
	if err != nil {
		return nil, err
	}
	n.decoy.namespace = namespaces[0]
	if err := linux.OnThread(n.makeGateway); err != nil {
		return nil, err
	}
	if err := n.link(); err != nil {
		return nil, err
	}
	for _, address := range addresses {
		if err := n.addAddress(address); err != nil {
			return nil, err
		}
	}
	n.DecoyIndex, n.GatewayIndex = n.decoy.link.Attrs().Index, n.gateway.link.Attrs().Index
	return n, nil
}

// makeGateway moves the calling thread into the new namespace.
func (n *Network) makeGateway() (err error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	// Closed connections wait a minute in the host's memory. Where the setting cannot be written,
	// as in some containers, the kernel's own limit holds.
	_ = os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte(maxClosedConnections), 0)
	n.gateway.namespace, err = os.Open("/proc/thread-self/ns/net")
	return err
}

func (n *Network) link() (err error) {
	ends := []*end{&n.gateway, &n.decoy}
	for _, end := range ends {
		if err := end.open(); err != nil {
			return err
		}
	}
	// With one hardware address at both ends, neither has to ask who its neighbour is.
	hardware := net.HardwareAddr{0x52, 0x54, 0x00, 0, 0, 0}
	_, _ = rand.Read(hardware[3:])
	veth := netlink.NewVeth(netlink.LinkAttrs{Name: linkName, HardwareAddr: hardware, TxQLen: -1})
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = linkName, hardware, netlink.NsFd(n.decoy.namespace.Fd())
	if err := n.gateway.netlink.LinkAdd(veth); err != nil {
		return err
	}
	for _, end := range ends {
		if end.link, err = end.netlink.LinkByName(linkName); err != nil {
			return err
		}
		loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}
		if err := end.netlink.LinkSetUp(loopback); err != nil {
			return err
		}
		if err := end.netlink.LinkSetARPOff(end.link); err != nil {
			return err
		}
		if err := end.netlink.LinkSetUp(end.link); err != nil {
			return err
		}
	}

	for _, router := range routers {
		err := n.route(router)
		// A host can have IPv6 switched off, and then has no such clients either.
		if err != nil && router.Is4() {
			return err
		}
	}
	return nil
}

// route has the gateway take every address of the router's family, and sends the decoy's packets there.
func (n *Network) route(router netip.Addr) error {
	all := ipNet(netip.PrefixFrom(router, 0).Masked())
	local := &netlink.Route{Dst: all, LinkIndex: loopbackIndex, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST}
	if err := n.gateway.netlink.RouteAdd(local); err != nil {
		return err
	}
	return n.decoy.netlink.RouteAdd(&netlink.Route{
		Dst: all, LinkIndex: n.decoy.link.Attrs().Index, Gw: router.AsSlice(), Flags: int(netlink.FLAG_ONLINK),
	})
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

func alone(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

// addAddress gives the decoy an address, and makes it the exception to the gateway's rule.
func (n *Network) addAddress(prefix netip.Prefix) error {
	if n.IsDecoys(prefix.Addr()) {
		return nil
	}
	n.Addresses = append(n.Addresses, prefix.Addr())
	address := &netlink.Addr{IPNet: ipNet(prefix), Flags: unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE}
	if err := n.decoy.netlink.AddrAdd(n.decoy.link, address); err != nil {
		return err
	}
	return n.gateway.netlink.RouteAdd(&netlink.Route{
		Dst: ipNet(alone(prefix.Addr())), LinkIndex: n.gateway.link.Attrs().Index, Table: unix.RT_TABLE_LOCAL,
	})
}

// AddAddress answers calls.AddAddress.
func AddAddress(call ipc.Call, address netip.Addr) (_ ipc.None, err error) {
	n := &Network{decoy: end{namespace: call.Files[0]}, gateway: end{namespace: call.Files[1]}}
	defer n.Close()
	for _, end := range []*end{&n.decoy, &n.gateway} {
		if err := end.open(); err != nil {
			return ipc.None{}, err
		}
		if end.link, err = end.netlink.LinkByName(linkName); err != nil {
			return ipc.None{}, err
		}
	}
	return ipc.None{}, n.addAddress(alone(address))
}

// Close lets go of both ends.
func (n *Network) Close() {
	for _, end := range []end{n.decoy, n.gateway} {
		if end.netlink != nil {
			end.netlink.Close()
		}
		end.namespace.Close()
	}
}
