package linux

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// MaxFilesPerDatagram is what Receive has room for.
const MaxFilesPerDatagram = 128

// Datagram is one message on a Unix socket, with what the kernel attached to it.
type Datagram struct {
	Data  []byte
	Files []*os.File
	// Sender is the process that sent it, if PassCredentials was called in time.
	Sender int
}

// Rights is the control message that passes files. They must stay open until it is sent.
func Rights(files []*os.File) []byte {
	if len(files) == 0 {
		return nil
	}
	descriptors := make([]int, len(files))
	for i, file := range files {
		descriptors[i] = int(file.Fd())
	}
	return unix.UnixRights(descriptors...)
}

// Send writes one datagram.
func Send(conn *net.UnixConn, data []byte, files ...*os.File) error {
	_, _, err := conn.WriteMsgUnix(data, Rights(files), nil)
	runtime.KeepAlive(files)
	return err
}

// Post writes one datagram, and fails rather than wait.
func Post(socket *os.File, data []byte, files ...*os.File) error {
	defer runtime.KeepAlive(files)
	return Control(socket, func(descriptor int) error {
		return unix.Sendmsg(descriptor, data, Rights(files), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	})
}

// Receive reads one datagram of at most limit bytes. The caller closes its files.
func Receive(conn *net.UnixConn, limit int) (Datagram, error) {
	data := make([]byte, limit)
	control := make([]byte, unix.CmsgSpace(4*MaxFilesPerDatagram)+unix.CmsgSpace(unix.SizeofUcred))
	size, controlSize, flags, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return Datagram{}, err
	}
	datagram := Datagram{Data: data[:size]}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	for _, message := range messages {
		if credentials, err := unix.ParseUnixCredentials(&message); err == nil {
			datagram.Sender = int(credentials.Pid)
		}
		descriptors, _ := unix.ParseUnixRights(&message)
		for _, descriptor := range descriptors {
			datagram.Files = append(datagram.Files, os.NewFile(uintptr(descriptor), "received"))
		}
	}
	if flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) != 0 {
		err = errors.New("the message is over the size limit")
	} else if size == 0 {
		err = io.EOF
	}
	if err != nil {
		CloseAll(datagram.Files...)
		return Datagram{}, err
	}
	return datagram, nil
}

// AwaitSize returns the size of the next datagram, or 1 if none comes. Making room for the largest takes longer.
func AwaitSize(conn *net.UnixConn) (size int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Read(func(socket uintptr) bool {
			size, _, err = unix.Recvfrom(int(socket), nil, unix.MSG_PEEK|unix.MSG_TRUNC)
			return err != unix.EAGAIN
		})
	}
	return max(size, 1)
}

// Control runs work on a connection's descriptor.
func Control(conn syscall.Conn, work func(descriptor int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var workErr error
	if err := raw.Control(func(descriptor uintptr) { workErr = work(int(descriptor)) }); err != nil {
		return err
	}
	return workErr
}

// PassCredentials has the kernel name the sender of each later datagram.
func PassCredentials(conn syscall.Conn) error {
	return Control(conn, func(descriptor int) error {
		return unix.SetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	})
}

// Peer is the process that connected.
func Peer(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	err = Control(conn, func(descriptor int) error {
		peer, err = unix.GetsockoptUcred(descriptor, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	return peer, err
}

// HasHungUp reports whether either end of a connection has been closed.
func HasHungUp(conn syscall.Conn) bool { return isReady(conn, unix.POLLRDHUP) }

// IsDeserted reports whether the other end has been closed, and not only shut down.
func IsDeserted(conn syscall.Conn) bool { return isReady(conn, unix.POLLHUP) }

// HasInput reports whether a read would return at once.
func HasInput(conn syscall.Conn) bool { return isReady(conn, unix.POLLIN) }

func isReady(conn syscall.Conn, events int16) (isReady bool) {
	err := Control(conn, func(descriptor int) error {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(descriptor), Events: events}}, 0)
		isReady = err == nil && ready > 0
		return nil
	})
	return isReady || err != nil
}

// TCPPeer is the address at the other end of a TCP socket.
func TCPPeer(socket *os.File) (netip.Addr, error) {
	if protocol, _ := unix.GetsockoptInt(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_PROTOCOL); protocol != unix.IPPROTO_TCP && protocol != unix.IPPROTO_MPTCP {
		return netip.Addr{}, errors.New("it is no TCP socket")
	}
	switch peer, err := unix.Getpeername(int(socket.Fd())); peer := peer.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(peer.Addr), nil
	case *unix.SockaddrInet6:
		return netip.AddrFrom16(peer.Addr), nil
	default:
		return netip.Addr{}, err
	}
}
