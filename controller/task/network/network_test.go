package network

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// attached returns the network of a process that stands in for a container's init.
func attached(t *testing.T) *Network {
	holder := exec.Command("cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	input := must(holder.StdinPipe())
	must(0, holder.Start())
	t.Cleanup(func() {
		input.Close()
		_ = holder.Wait()
	})
	init := must(linux.OpenProcess(holder.Process.Pid))
	defer init.Close()
	network := must(Attach(init, []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")}))
	t.Cleanup(network.Close)
	return network
}

func (n *Network) dialFromDecoy(address string) (conn net.Conn, err error) {
	err = linux.OnThread(func() error {
		must(0, linux.Enter(n.decoy.namespace))
		conn, err = net.DialTimeout("tcp", address, time.Minute)
		return err
	})
	return conn, err
}

func TestADecoyHasNoWayOut(t *testing.T) {
	network := attached(t)
	for _, ends := range [][2]end{{network.decoy, network.gateway}, {network.gateway, network.decoy}} {
		near, far := ends[0], ends[1]
		farID := must(near.netlink.GetNetNsIdByFd(int(far.namespace.Fd())))
		for _, link := range must(near.netlink.LinkList()) {
			// The kernel's tunnel drivers put a device in each namespace, which is down.
			attributes := link.Attrs()
			if attributes.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp && (link.Type() != "veth" || attributes.NetNsID != farID) {
				t.Fatalf("%s leads elsewhere than to the other end", attributes.Name)
			}
		}
	}

	host := must(net.Listen("tcp", "127.0.0.1:0"))
	defer host.Close()
	for _, address := range []string{host.Addr().String(), "198.51.100.7:81"} {
		if _, err := network.dialFromDecoy(address); !errors.Is(err, unix.ECONNREFUSED) {
			t.Errorf("%s: got %v", address, err)
		}
	}

	socket := must(network.Listen(netip.MustParseAddrPort("0.0.0.0:80")))
	defer socket.Close()
	standIn := must(net.FileListener(socket))
	defer standIn.Close()
	defer must(network.dialFromDecoy("198.51.100.7:80")).Close()
	accepted := must(standIn.Accept())
	defer accepted.Close()
	if got := accepted.LocalAddr().String(); got != "198.51.100.7:80" {
		t.Errorf("the stand-in answered as %s", got)
	}
}

func TestTheConnectionHasTheClientsAddresses(t *testing.T) {
	network := attached(t)
	packets := must(network.Packets())
	defer packets.Close()
	network.Files = must(network.ForHandoff(time.Minute))
	client, server := netip.MustParseAddrPort("203.0.113.9:40000"), netip.MustParseAddrPort("192.0.2.2:443")
	// The host got this address only after the decoy was made.
	ends := []*os.File{must(os.Open(linux.PathOf(network.decoy.namespace))), must(os.Open(linux.PathOf(network.gateway.namespace)))}
	must(AddAddress(ipc.Call{Files: ends}, server.Addr()))
	ours, socket, err := network.Connect(client, server)
	must(0, err)
	if must(unix.GetsockoptInt(int(socket.Fd()), unix.SOL_TCP, unix.TCP_NODELAY)) == 0 ||
		must(unix.GetsockoptTimeval(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_RCVTIMEO)).Nano() != 0 {
		t.Error("the server's end delays its writes, or has a timeout")
	}
	theirs := must(linux.Conn[*net.TCPConn](socket))
	defer theirs.Close()
	if theirs.RemoteAddr().String() != client.String() || theirs.LocalAddr().String() != server.String() {
		t.Errorf("the server sees %s to %s", theirs.RemoteAddr(), theirs.LocalAddr())
	}
	must(ours.Write([]byte("hello")))
	ours.Close()
	if text := must(io.ReadAll(theirs)); string(text) != "hello" {
		t.Errorf("the server read %q", text)
	}
	if _, _, err := unix.Recvfrom(int(packets.Fd()), make([]byte, 1), unix.MSG_DONTWAIT); err != nil {
		t.Errorf("no packet was copied: %v", err)
	}
}
