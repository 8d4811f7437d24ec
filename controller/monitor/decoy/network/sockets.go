package network

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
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

func (e end) sockaddr(address netip.AddrPort) unix.Sockaddr {
	if address.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	sockaddr := &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
	if address.Addr().IsLinkLocalUnicast() {
		sockaddr.ZoneId = uint32(e.link.Attrs().Index)
	}
	return sockaddr
}

// bind makes a socket at this end, with an address that need not be assigned there.
func (e end) bind(kind int, address netip.AddrPort, options ...option) (*os.File, error) {
	family := unix.AF_INET6
	if address.Addr().Is4() {
		family = unix.AF_INET
	}
	options = append(options, option{unix.SOL_IP, unix.IP_TRANSPARENT, 1}, option{unix.SOL_SOCKET, unix.SO_REUSEADDR, 1},
		// So that a stand-in can have one address of a port that is open at all of them.
		option{unix.SOL_SOCKET, unix.SO_REUSEPORT, 1})
	if address.Addr() == netip.IPv6Unspecified() {
		options = append(options, option{unix.SOL_IPV6, unix.IPV6_V6ONLY, 1})
	}
	socket, err := e.socket(family, kind, 0)
	if err != nil {
		return nil, err
	}
	for _, option := range options {
		if err := unix.SetsockoptInt(int(socket.Fd()), option.level, option.name, option.value); err != nil {
			socket.Close()
			return nil, fmt.Errorf("binding %s: %w", address, err)
		}
	}
	if err := unix.Bind(int(socket.Fd()), e.sockaddr(address)); err != nil {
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
	if n.isDecoys(address.Unmap()) {
		return n.decoy
	}
	return n.gateway
}

// Listen listens for a stand-in, where the decoy will find the address.
func (n *Network) Listen(address netip.AddrPort) (*os.File, error) {
	return n.endOf(address.Addr()).listen(address,
		option{unix.SOL_SOCKET, unix.SO_RCVBUF, standInBufferBytes}, option{unix.SOL_SOCKET, unix.SO_SNDBUF, standInBufferBytes})
}

// Connect makes a TCP connection with the addresses of the client's real one, which itself never
// enters the decoy. It returns the client's end and the server's.
func (n *Network) Connect(ctx context.Context, client, server netip.AddrPort) (*os.File, *os.File, error) {
	if err := n.addAddress(alone(server.Addr().Unmap())); err != nil {
		return nil, nil, err
	}
	// The accepted socket inherits TCP_NODELAY. The server may have set that already, and would not again.
	listener, err := n.decoy.listen(server, option{unix.SOL_TCP, unix.TCP_NODELAY, 1})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	from := n.endOf(client.Addr())
	ours, err := from.bind(unix.SOCK_STREAM, client)
	if err != nil {
		return nil, nil, err
	}
	theirs, err := handshake(ctx, int(ours.Fd()), int(listener.Fd()), from.sockaddr(server))
	if err != nil {
		ours.Close()
		return nil, nil, fmt.Errorf("connecting %s to %s in the decoy: %w", client, server, err)
	}
	return ours, theirs, nil
}

// handshake connects a socket to the listener at that address, and returns the accepted end.
func handshake(ctx context.Context, socket, listener int, address unix.Sockaddr) (*os.File, error) {
	deadline, _ := ctx.Deadline()
	timeout := unix.NsecToTimeval(max(time.Until(deadline), time.Millisecond).Nanoseconds())
	if err := unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout); err != nil {
		return nil, err
	}
	if err := uninterrupted(func() error { return unix.Connect(socket, address) }); err != nil {
		return nil, err
	}
	if err := unix.SetsockoptTimeval(listener, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout); err != nil {
		return nil, err
	}
	var accepted int
	err := uninterrupted(func() (err error) {
		accepted, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC)
		return err
	})
	if err != nil {
		return nil, err
	}
	// It may have inherited the listener's timeout.
	if err := unix.SetsockoptTimeval(accepted, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{}); err != nil {
		unix.Close(accepted)
		return nil, err
	}
	return os.NewFile(uintptr(accepted), "decoy's connection"), nil
}

// uninterrupted repeats a call that a signal cut short. Calls with a timeout are never restarted.
func uninterrupted(call func() error) error {
	for {
		switch err := call(); err {
		case unix.EINTR:
		case unix.EISCONN:
			return nil
		default:
			return err
		}
	}
}
