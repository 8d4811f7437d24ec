// Package network connects a client to its decoy, with sockets that the fitter has made for that.
package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
)

// The places in Network.Files. Each of the three sockets is there for IPv4, and then for IPv6.
const (
	Gateway                      = 0
	Listener, InDecoy, InGateway = 1, 3, 5
)

// Network is one decoy's network. It has no lock, and serves one Connect, before any ConnectAgain.
type Network struct {
	calls.Link
	// Files hold the gateway's namespace, and sockets that can be bound to any address. Their owner closes them.
	Files []*os.File
}

// IsDecoys reports whether an address is on the decoy's side. All others are the gateway's.
func (n *Network) IsDecoys(address netip.Addr) bool {
	return address.IsLoopback() || slices.Contains(n.Addresses, address)
}

// Sockaddr is the address as seen from the link with that index.
func Sockaddr(address netip.AddrPort, linkIndex int) unix.Sockaddr {
	if address.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	sockaddr := &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
	if address.Addr().IsLinkLocalUnicast() {
		sockaddr.ZoneId = uint32(linkIndex)
	}
	return sockaddr
}

// Connect makes a TCP connection with the addresses of the client's real one, which itself never
// enters the decoy. It takes the client's end out of Files, and returns that and the server's.
func (n *Network) Connect(client, server netip.AddrPort) (ours, theirs *os.File, err error) {
	listenerAt, from, fromIndex := Listener, InGateway, n.GatewayIndex
	if n.IsDecoys(client.Addr().Unmap()) {
		from, fromIndex = InDecoy, n.DecoyIndex
	}
	if server.Addr().Is6() {
		listenerAt, from = listenerAt+1, from+1
	}
	defer n.Files[listenerAt].Close()
	listener, socket := int(n.Files[listenerAt].Fd()), int(n.Files[from].Fd())
	theirs, err = connect(listener, socket, Sockaddr(server, n.DecoyIndex), Sockaddr(client, fromIndex), Sockaddr(server, fromIndex))
	if err != nil {
		return nil, nil, fmt.Errorf("connecting %s to %s in the decoy: %w", client, server, err)
	}
	ours, n.Files[from] = n.Files[from], nil
	return ours, theirs, nil
}

// InGateway makes sockets that an intruder may come to hold. Even a Unix one would show them its namespace's interfaces.
func (n *Network) InGateway(makeSockets func() error) error {
	return linux.OnThread(func() error {
		if err := linux.Enter(n.Files[Gateway]); err != nil {
			return err
		}
		return makeSockets()
	})
}

// OneWayPair returns the two ends of a socket for orders to a process in the decoy.
func (n *Network) OneWayPair() (ours, theirs *os.File, err error) {
	if err = n.InGateway(func() (err error) {
		ours, theirs, err = linux.FilePair(unix.SOCK_SEQPACKET)
		return err
	}); err == nil {
		// An intruder may hold that end, and must not send descriptors here.
		_ = unix.Shutdown(int(theirs.Fd()), unix.SHUT_WR)
	}
	return ours, theirs, err
}

// ConnectAgain is Connect for a decoy that has been used. Root enters no namespace of such a one, so
// both ends are on the gateway's loopback. The server has the real addresses in its memory.
func (n *Network) ConnectAgain() (ours, theirs *os.File, err error) {
	listener, socket := -1, -1
	err = n.InGateway(func() (err error) {
		listener, _ = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		socket, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		return err
	})
	defer unix.Close(listener)
	address, patience := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}, &unix.Timeval{Sec: 1}
	err = cmp.Or(err, unix.SetsockoptInt(listener, unix.SOL_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptTimeval(listener, unix.SOL_SOCKET, unix.SO_RCVTIMEO, patience),
		unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, patience))
	if err == nil {
		theirs, err = connect(listener, socket, address, address, nil)
	}
	if err != nil {
		unix.Close(socket)
		return nil, nil, fmt.Errorf("connecting to a leased decoy: %w", err)
	}
	return os.NewFile(uintptr(socket), "client's end"), theirs, nil
}

// connect returns the accepted end. With a nil target, the socket connects to wherever the listener got bound.
func connect(listener, socket int, listenAt, from, target unix.Sockaddr) (*os.File, error) {
	accepted := -1
	for _, step := range []func() error{
		func() error {
			return cmp.Or(unix.Bind(listener, listenAt), unix.Listen(listener, 1), unix.Bind(socket, from))
		},
		func() error {
			if target == nil {
				target, _ = unix.Getsockname(listener)
			}
			return unix.Connect(socket, target)
		},
		func() (err error) {
			accepted, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC)
			return err
		},
		// It may have inherited the listener's timeout.
		func() error {
			return unix.SetsockoptTimeval(accepted, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{})
		},
	} {
		if err := uninterrupted(step); err != nil {
			unix.Close(accepted)
			return nil, err
		}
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
