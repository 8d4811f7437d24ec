package selftest

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"kipper/controller/config"
	"kipper/controller/worker"
)

// listeners returns the TCP addresses of the server's own listening sockets, so that no probe
// can go to another program or host.
func listeners(settings config.Server) (addresses []netip.AddrPort, err error) {
	server, err := worker.Resolve(settings)
	if err != nil {
		return nil, err
	}
	master, err := server.Master()
	if err != nil {
		return nil, fmt.Errorf("%s is not running: %w", server.Name, err)
	}
	defer master.Close()
	ours, _ := os.Readlink("/proc/self/ns/net")
	if theirs, err := os.Readlink(master.Path("ns/net")); err != nil || theirs != ours {
		return nil, fmt.Errorf("%s runs in another network namespace; run this command there, as root", server.Name)
	}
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
				addresses = append(addresses, reachableAt(fields[local]))
			}
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("%s listens on no TCP port", server.Name)
	}
	slices.SortFunc(addresses, func(a, b netip.AddrPort) int { return cmp.Or(cmp.Compare(a.Port(), b.Port()), a.Compare(b)) })
	return slices.Compact(addresses), nil
}

// reachableAt reads an address as /proc writes it. A wildcard is reached over loopback.
func reachableAt(field string) netip.AddrPort {
	var raw []byte
	var port uint16
	_, _ = fmt.Sscanf(field, "%x:%x", &raw, &port)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	address, _ := netip.AddrFromSlice(raw)
	switch address {
	case netip.IPv4Unspecified():
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case netip.IPv6Unspecified():
		address = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(address.Unmap(), port)
}
