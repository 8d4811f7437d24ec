package patchtest

import (
	"fmt"
	"net/netip"
	"os"

	"kipper/controller/task/production"
)

// listeners returns the TCP addresses of the server's own listening sockets, so that no probe
// can go to another program or host.
func listeners(server *production.Server) ([]netip.AddrPort, error) {
	master, err := server.Master()
	if err != nil {
		return nil, fmt.Errorf("%s is not running: %w", server.Name, err)
	}
	defer master.Close()
	ours, _ := os.Readlink("/proc/self/ns/net")
	if theirs, err := os.Readlink(master.Path("ns/net")); err != nil || theirs != ours {
		return nil, fmt.Errorf("%s runs in another network namespace; run this command there, as root", server.Name)
	}
	addresses, err := production.Listeners(master)
	if err == nil && len(addresses) == 0 {
		err = fmt.Errorf("%s listens on no TCP port", server.Name)
	}
	return production.OverLoopback(addresses), err
}
