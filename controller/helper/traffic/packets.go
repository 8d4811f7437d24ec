package traffic

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/capture"
	"kipper/controller/common/evidence"
)

const (
	maxPacketBytes = 64 << 10
	// A scan sends without end. After this many packets, the kernel only counts them.
	maxPackets     = 100_000
	maxRemembered  = 4096
	dnsPort        = 53
	echo, echoIPv6 = 8, 128
)

type attempt struct {
	transport string
	from, to  netip.AddrPort
}

type sniffer struct {
	job      calls.Following
	findings *reporter
	read     int
	seen     map[attempt]bool
	data     [maxPacketBytes]byte
}

// sniff reports the decoy's packets until stop.
func sniff(socket *os.File, job calls.Following, findings *reporter) (stop func()) {
	if err := focus(socket, job.ClientPort, job.ServerPort); err != nil {
		findings.report(evidence.Finding{Missing: calls.NoPackets + err.Error()})
		return func() {}
	}
	// Only a file that is made from a non-blocking descriptor waits without a thread.
	descriptor, err := unix.Dup(int(socket.Fd()))
	if err != nil {
		findings.report(evidence.Finding{Missing: calls.NoPackets + err.Error()})
		return func() {}
	}
	_ = unix.SetNonblock(descriptor, true)
	socket = os.NewFile(uintptr(descriptor), "packets")
	s, done := &sniffer{job: job, findings: findings, seen: map[attempt]bool{}}, make(chan struct{})
	go func() {
		defer close(done)
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Read(func(uintptr) bool { return s.drain(descriptor) })
		}
	}()
	return func() {
		defer socket.Close()
		_ = socket.SetReadDeadline(time.Now())
		<-done
		s.drain(descriptor)
		if counts, err := unix.GetsockoptTpacketStats(descriptor, unix.SOL_PACKET, unix.PACKET_STATISTICS); err == nil {
			findings.report(evidence.Finding{LostEvents: max(0, int64(counts.Packets)-int64(s.read))})
		}
	}
}

// drain reports whether it has read all that it ever will.
func (s *sniffer) drain(descriptor int) bool {
	var control [64]byte
	for ; s.read < maxPackets; s.read++ {
		size, controlSize, _, from, err := unix.Recvmsg(descriptor, s.data[:], control[:], 0)
		if err != nil {
			return false
		}
		var stamp unix.Timespec
		_, _ = binary.Decode(control[min(controlSize, unix.CmsgLen(0)):controlSize], binary.NativeEndian, &stamp)
		// On loopback a packet is seen as it leaves, and again as it arrives.
		if link, ok := from.(*unix.SockaddrLinklayer); ok && (link.Pkttype == unix.PACKET_OUTGOING || link.Hatype != unix.ARPHRD_LOOPBACK) {
			s.take(time.Unix(stamp.Unix()), s.data[:size], link.Pkttype == unix.PACKET_OUTGOING)
		}
	}
	return true
}

func (s *sniffer) take(at time.Time, data []byte, outgoing bool) {
	var packet capture.Packet
	whole := packet.Decode(data)
	ports := [2]uint16{packet.SourcePort, packet.DestinationPort}
	isVisit := packet.Protocol == capture.TCP &&
		(ports == [2]uint16{s.job.ClientPort, s.job.ServerPort} || ports == [2]uint16{s.job.ServerPort, s.job.ClientPort})
	// The kernel announces each link by itself.
	isChatter := packet.Protocol == capture.ICMPv6 && packet.To().Addr().IsMulticast()
	if isVisit || isChatter {
		return
	}
	s.findings.report(evidence.Finding{Piece: &evidence.Piece{Source: evidence.Packet, Time: at, Data: data}})
	if whole && outgoing {
		s.noteAttempt(at, &packet)
	}
}

func (s *sniffer) noteAttempt(at time.Time, packet *capture.Packet) {
	made := attempt{from: packet.From(), to: packet.To()}
	destination := made.to.String()
	switch {
	case packet.Protocol == capture.TCP && packet.Flags&(capture.SYN|capture.ACK) == capture.SYN:
		made.transport = "tcp"
	case packet.Protocol == capture.UDP && packet.SourcePort != dnsPort && packet.DestinationPort != dnsPort:
		made.transport = "udp"
	case len(packet.Transport) > 0 && ((packet.Protocol == capture.ICMP && packet.Transport[0] == echo) ||
		(packet.Protocol == capture.ICMPv6 && packet.Transport[0] == echoIPv6)):
		made.transport, destination = "icmp", made.to.Addr().String()
	}
	if made.transport == "" || s.seen[made] {
		return
	}
	if len(s.seen) < maxRemembered {
		s.seen[made] = true
	}
	s.findings.event(evidence.Event{
		Time: at, Kind: evidence.KindConnect, Text: fmt.Sprint(made.transport, " ", destination), Destination: destination, Transport: made.transport,
	})
}
