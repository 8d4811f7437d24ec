package traffic

import (
	"os"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// focus readies a packet socket for one visit. It has packets timed, and keeps out those of the
// visitor's own connection, which the tap has and which would crowd out the others.
func focus(packets *os.File, clientPort, serverPort uint16) error {
	const ipv6HeaderBytes = 40
	program, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtProto},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.ETH_P_IP, SkipFalse: 3},
		bpf.LoadMemShift{Off: 0}, bpf.LoadAbsolute{Off: 9, Size: 1}, bpf.Jump{Skip: 2},
		bpf.LoadConstant{Dst: bpf.RegX, Val: ipv6HeaderBytes}, bpf.LoadAbsolute{Off: 6, Size: 1},

		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.IPPROTO_TCP, SkipFalse: 3},
		bpf.LoadIndirect{Off: 0, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(clientPort)<<16 | uint32(serverPort), SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(serverPort)<<16 | uint32(clientPort), SkipTrue: 1},
		bpf.RetConstant{Val: maxPacketBytes},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(program))
	for i, each := range program {
		filter[i] = unix.SockFilter{Code: each.Op, Jt: each.Jt, Jf: each.Jf, K: each.K}
	}
	descriptor := int(packets.Fd())
	if err := unix.SetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1); err != nil {
		return err
	}
	return unix.SetsockoptSockFprog(descriptor, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}
