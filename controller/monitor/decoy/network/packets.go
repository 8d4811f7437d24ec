package network

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

const (
	packetBufferBytes = 2 << 20
	// ETH_P_ALL, in the network's byte order.
	everyProtocol = unix.ETH_P_ALL << 8
)

// Packets returns a socket that gets a copy of each packet on the decoy's links, from its IP header on.
func (n *Network) Packets() (socket *os.File, err error) {
	err = linux.OnThread(func() error {
		if err := linux.Enter(n.decoy.namespace); err != nil {
			return err
		}
		descriptor, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, everyProtocol)
		if err != nil {
			return fmt.Errorf("making a packet socket: %w", err)
		}
		// With the default size a burst loses more, and that is counted.
		_ = unix.SetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, packetBufferBytes)
		socket = os.NewFile(uintptr(descriptor), "packets")
		return nil
	})
	return socket, err
}
