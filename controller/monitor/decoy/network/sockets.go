package network

import (
	"context"
	"errors"
	"fmt"
	"net"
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
func (e end) bind(kind int, address netip.AddrPort) (socket *os.File, err error) {
	family := unix.AF_INET6
	if address.Addr().Is4() {
		family = unix.AF_INET
	}
	err = linux.OnThread(func() error {
		if err := linux.Enter(e.namespace); err != nil {
			return err
		}
		descriptor, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(
			unix.SetsockoptInt(descriptor, unix.SOL_IP, unix.IP_TRANSPARENT, 1),
			unix.SetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
			// So that a stand-in can have one address of a port that is open at all of them.
			unix.SetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1),
			keepFamiliesApart(descriptor, address.Addr()),
			unix.Bind(descriptor, e.sockaddr(address)),
		); err != nil {
			unix.Close(descriptor)
			return fmt.Errorf("binding %s: %w", address, err)
		}
		socket = os.NewFile(uintptr(descriptor), address.String())
		return nil
	})
	return socket, err
}

func keepFamiliesApart(descriptor int, address netip.Addr) error {
	if address != netip.IPv6Unspecified() {
		return nil
	}
	return unix.SetsockoptInt(descriptor, unix.SOL_IPV6, unix.IPV6_V6ONLY, 1)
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
	socket, err := n.endOf(address.Addr()).bind(unix.SOCK_DGRAM, address)
	if err != nil {
		return nil, err
	}
	level, option := unix.SOL_IPV6, unix.IPV6_RECVPKTINFO
	if address.Addr().Is4() {
		level, option = unix.SOL_IP, unix.IP_PKTINFO
	}
	if err := unix.SetsockoptInt(int(socket.Fd()), level, option, 1); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

func (e end) listen(address netip.AddrPort) (*os.File, error) {
	listener, err := e.bind(unix.SOCK_STREAM, address)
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
	listener, err := n.endOf(address.Addr()).listen(address)
	if err != nil {
		return nil, err
	}
	for _, buffer := range []int{unix.SO_RCVBUF, unix.SO_SNDBUF} {
		if err := unix.SetsockoptInt(int(listener.Fd()), unix.SOL_SOCKET, buffer, standInBufferBytes); err != nil {
			listener.Close()
			return nil, err
		}
	}
	return listener, nil
}

// Connect makes a TCP connection with the addresses of the client's real one, which itself never
// enters the decoy. It returns the client's end and the server's.
func (n *Network) Connect(ctx context.Context, client, server netip.AddrPort) (*net.TCPConn, *os.File, error) {
	if err := n.addAddress(alone(server.Addr().Unmap())); err != nil {
		return nil, nil, err
	}
	listener, err := n.decoy.listen(server)
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	from := n.endOf(client.Addr())
	ours, err := from.bind(unix.SOCK_STREAM, client)
	if err != nil {
		return nil, nil, err
	}

	deadline, _ := ctx.Deadline()
	timeout := unix.NsecToTimeval(max(time.Until(deadline), time.Millisecond).Nanoseconds())
	accepted := -1
	err = errors.Join(
		unix.SetsockoptTimeval(int(ours.Fd()), unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout),
		unix.SetsockoptTimeval(int(listener.Fd()), unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout),
		uninterrupted(func() error { return unix.Connect(int(ours.Fd()), from.sockaddr(server)) }))
	if err == nil {
		err = uninterrupted(func() (err error) {
			accepted, _, err = unix.Accept4(int(listener.Fd()), unix.SOCK_CLOEXEC)
			return err
		})
	}
	if err != nil {
		ours.Close()
		return nil, nil, fmt.Errorf("connecting %s to %s in the decoy: %w", client, server, err)
	}

	theirs := os.NewFile(uintptr(accepted), "decoy's connection")
	// The server may have set TCP_NODELAY already, and would not set it again.
	err = errors.Join(
		unix.SetsockoptTimeval(accepted, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{}),
		unix.SetsockoptInt(accepted, unix.SOL_TCP, unix.TCP_NODELAY, 1))
	conn, connErr := linux.Conn[*net.TCPConn](ours)
	if err = errors.Join(err, connErr); err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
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
