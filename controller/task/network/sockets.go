package network

import (
	"fmt"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/decoy/network"
)

// A stand-in's sockets count against the host's memory and not the decoy's, so they are kept small.
const (
	// Backlog is how many connections can wait for a stand-in.
	Backlog = 32
	// The kernel doubles this.
	standInBufferBytes = 16 << 10
)

const (
	packetBufferBytes = 2 << 20
	// ETH_P_ALL, in the network's byte order.
	everyProtocol = unix.ETH_P_ALL << 8
)

// option is a socket's option, with the value to give it.
type option struct{ level, name, value int }

// socket makes a socket in this end's namespace.
func (e end) socket(family, kind, protocol int) (socket *os.File, err error) {
	err = linux.OnThread(func() error {
		if err := linux.Enter(e.namespace); err != nil {
			return err
		}
		descriptor, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
		if err != nil {
			return err
		}
		socket = os.NewFile(uintptr(descriptor), "decoy's socket")
		return nil
	})
	return socket, err
}

// Packets returns a socket that gets a copy of each packet on the decoy's links, from its IP header on.
func (n *Network) Packets() (*os.File, error) {
	socket, err := n.decoy.socket(unix.AF_PACKET, unix.SOCK_DGRAM, everyProtocol)
	if err != nil {
		return nil, fmt.Errorf("making a packet socket: %w", err)
	}
	// With the default size a burst loses more, and that is counted.
	_ = unix.SetsockoptInt(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, packetBufferBytes)
	return socket, nil
}

// anywhere makes a socket at this end that can be bound to an address which is not assigned there.
func (e end) anywhere(family, kind int, options ...option) (*os.File, error) {
	socket, err := e.socket(family, kind, 0)
	if err != nil {
		return nil, err
	}
	for _, option := range append(options, option{unix.SOL_IP, unix.IP_TRANSPARENT, 1}, option{unix.SOL_SOCKET, unix.SO_REUSEADDR, 1},
		// So that a stand-in can have one address of a port that is open at all of them.
		option{unix.SOL_SOCKET, unix.SO_REUSEPORT, 1}) {
		if err := unix.SetsockoptInt(int(socket.Fd()), option.level, option.name, option.value); err != nil {
			socket.Close()
			return nil, err
		}
	}
	return socket, nil
}

func familyOf(address netip.Addr) int {
	if address.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func (e end) bind(kind int, address netip.AddrPort, options ...option) (*os.File, error) {
	if address.Addr() == netip.IPv6Unspecified() {
		options = append(options, option{unix.SOL_IPV6, unix.IPV6_V6ONLY, 1})
	}
	socket, err := e.anywhere(familyOf(address.Addr()), kind, options...)
	if err != nil {
		return nil, fmt.Errorf("binding %s: %w", address, err)
	}
	if err := unix.Bind(int(socket.Fd()), network.Sockaddr(address, e.link.Attrs().Index)); err != nil {
		socket.Close()
		return nil, fmt.Errorf("binding %s: %w", address, err)
	}
	return socket, nil
}

// Wildcards are the addresses that stand for all others, one for each family that the kernel has.
func Wildcards() []netip.Addr {
	if _, err := os.Stat("/proc/net/if_inet6"); err != nil {
		return []netip.Addr{netip.IPv4Unspecified()}
	}
	return []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}
}

// ListenUDP is Listen for datagrams. Each comes with the address that it was sent to.
func (n *Network) ListenUDP(address netip.AddrPort) (*os.File, error) {
	destination := option{unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, 1}
	if address.Addr().Is4() {
		destination = option{unix.SOL_IP, unix.IP_PKTINFO, 1}
	}
	return n.endOf(address.Addr()).bind(unix.SOCK_DGRAM, address, destination)
}

func (e end) listen(address netip.AddrPort, options ...option) (*os.File, error) {
	listener, err := e.bind(unix.SOCK_STREAM, address, options...)
	if err != nil {
		return nil, err
	}
	if err := unix.Listen(int(listener.Fd()), Backlog); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

func (n *Network) endOf(address netip.Addr) end {
	if n.IsDecoys(address.Unmap()) {
		return n.decoy
	}
	return n.gateway
}

// Listen listens for a stand-in, where the decoy will find the address.
func (n *Network) Listen(address netip.AddrPort) (*os.File, error) {
	return n.endOf(address.Addr()).listen(address,
		option{unix.SOL_SOCKET, unix.SO_RCVBUF, standInBufferBytes}, option{unix.SOL_SOCKET, unix.SO_SNDBUF, standInBufferBytes})
}

// ForHandoff returns the Files of the monitor's network.Network, with nil for a family that the kernel
// lacks. The sockets wait no longer than patience.
func (n *Network) ForHandoff(patience time.Duration) ([]*os.File, error) {
	files := make([]*os.File, calls.StandInFiles-calls.NetworkFiles)
	files[network.Gateway] = n.gateway.namespace
	timeout := unix.NsecToTimeval(patience.Nanoseconds())
	for _, each := range []struct {
		place, waitsIn int
		end            end
		options        []option
	}{
		// The accepted socket inherits TCP_NODELAY. The server may have set that already, and would not again.
		{network.Listener, unix.SO_RCVTIMEO, n.decoy, []option{{unix.SOL_TCP, unix.TCP_NODELAY, 1}}},
		{network.InDecoy, unix.SO_SNDTIMEO, n.decoy, nil},
		{network.InGateway, unix.SO_SNDTIMEO, n.gateway, nil},
	} {
		for i, wildcard := range Wildcards() {
			socket, err := each.end.anywhere(familyOf(wildcard), unix.SOCK_STREAM, each.options...)
			if err != nil {
				return nil, err
			}
			files[each.place+i] = socket
			if err := unix.SetsockoptTimeval(int(socket.Fd()), unix.SOL_SOCKET, each.waitsIn, &timeout); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}
