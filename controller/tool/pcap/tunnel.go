package pcap

import (
	"math/bits"

	"kipper/controller/common/capture"
)

const (
	maxTunnels = 4

	ipInIP, ipv6InIP, gre = 4, 41, 47
	vxlanPort             = 4789
)

// decodeInnermost is Decode through the tunnels that mirror ports and VPNs use. It fails on one that holds no IP.
func decodeInnermost(p *capture.Packet, data []byte) bool {
	for range maxTunnels + 1 {
		switch {
		case !p.Decode(data):
			return false
		case p.Protocol == capture.TCP:
			return true
		case p.Protocol == ipInIP || p.Protocol == ipv6InIP:
			data = p.Transport
		case p.Protocol == gre:
			data = insideGRE(p.Transport)
		case p.Protocol == capture.UDP && p.DestinationPort == vxlanPort && p.SourcePort != dnsPort:
			data = link{kind: ethernet}.ip(behind(p.Payload, 8))
		default:
			return true
		}
	}
	return false
}

func behind(data []byte, headerBytes int) []byte { return data[min(headerBytes, len(data)):] }

// insideGRE follows RFC 2784 and 2890: a checksum, a key and a sequence number each add four bytes.
func insideGRE(data []byte) (ip []byte) {
	const hasChecksum, hasKey, hasSequence = 0x80, 0x20, 0x10
	const ipv4, ipv6, bridged, erspan = 0x0800, 0x86dd, 0x6558, 0x88be
	if len(data) < 4 || data[1]&7 != 0 {
		return nil
	}
	inside := behind(data, 4+4*bits.OnesCount8(data[0]&(hasChecksum|hasKey|hasSequence)))
	switch kind := order.Uint16(data[2:]); {
	case kind == ipv4 || kind == ipv6:
		return inside
	case kind == erspan && data[0]&hasSequence != 0:
		return link{kind: ethernet}.ip(behind(inside, 8))
	case kind == erspan || kind == bridged:
		return link{kind: ethernet}.ip(inside)
	}
	return nil
}
