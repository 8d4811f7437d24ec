package production

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"kipper/controller/common/linux"
)

// Listeners returns the addresses of a master's listening TCP sockets, lowest port first.
func Listeners(master *linux.Process) (addresses []netip.AddrPort, err error) {
	descriptors, err := os.ReadDir(master.Path("fd"))
	if err != nil {
		return nil, err
	}
	held := map[string]bool{}
	for _, descriptor := range descriptors {
		link, _ := os.Readlink(master.Path("fd/" + descriptor.Name()))
		held[link] = true
	}
	for _, table := range []string{"net/tcp", "net/tcp6"} {
		text, _ := os.ReadFile(master.Path(table))
		for line := range strings.Lines(string(text)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening && held["socket:["+fields[inode]+"]"] {
				addresses = append(addresses, procAddress(fields[local]))
			}
		}
	}
	slices.SortFunc(addresses, func(a, b netip.AddrPort) int { return cmp.Or(cmp.Compare(a.Port(), b.Port()), a.Compare(b)) })
	return slices.Compact(addresses), nil
}

// procAddress reads an address as /proc writes it.
func procAddress(field string) netip.AddrPort {
	var raw []byte
	var port uint16
	_, _ = fmt.Sscanf(field, "%x:%x", &raw, &port)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	address, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), port)
}

// OverLoopback returns where a local client reaches each listener.
func OverLoopback(listeners []netip.AddrPort) (addresses []netip.AddrPort) {
	for _, listener := range listeners {
		switch listener.Addr() {
		case netip.IPv4Unspecified():
			listener = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), listener.Port())
		case netip.IPv6Unspecified():
			listener = netip.AddrPortFrom(netip.IPv6Loopback(), listener.Port())
		}
		if !slices.Contains(addresses, listener) {
			addresses = append(addresses, listener)
		}
	}
	return addresses
}
