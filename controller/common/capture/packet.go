// Package capture decodes IP packets. It does so by hand and in place, because a general decoder
// costs several times as much as reading a capture does.
package capture

import (
	"encoding/binary"
	"net/netip"
)

// IP protocols, and TCP's flags.
const (
	ICMP   = 1
	TCP    = 6
	UDP    = 17
	ICMPv6 = 58

	FIN = 0x01
	SYN = 0x02
	RST = 0x04
	PSH = 0x08
	ACK = 0x10
)

var order = binary.BigEndian

// Packet is a view of an IP packet. Its slices are parts of the bytes that it was decoded from.
type Packet struct {
	// Source and Destination are 4 or 16 bytes long.
	Source, Destination []byte
	Protocol            byte
	// Transport is all that follows the IP headers. The fields below it are set for TCP and UDP.
	Transport                   []byte
	SourcePort, DestinationPort uint16
	Flags                       byte
	Payload                     []byte
	// PayloadBytes counts what the capture cut off too.
	PayloadBytes int
}

// From is where it came from.
func (p *Packet) From() netip.AddrPort { return endpoint(p.Source, p.SourcePort) }

// To is where it went.
func (p *Packet) To() netip.AddrPort { return endpoint(p.Destination, p.DestinationPort) }

func endpoint(raw []byte, port uint16) netip.AddrPort {
	address, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address, port)
}

// Decode reports whether data is an IP packet with whole headers. A later fragment has none.
func (p *Packet) Decode(data []byte) bool {
	var start, end int
	switch {
	case len(data) >= 20 && data[0]>>4 == 4:
		p.Source, p.Destination, p.Protocol = data[12:16], data[16:20], data[9]
		start, end = int(data[0]&15)*4, int(order.Uint16(data[2:]))
		if start < 20 || order.Uint16(data[6:])&0x1fff != 0 {
			return false
		}
		// A card that splits segments itself is given them with no length.
		if end == 0 {
			end = len(data)
		}
	case len(data) >= 40 && data[0]>>4 == 6:
		p.Source, p.Destination, p.Protocol = data[8:24], data[24:40], data[6]
		start, end = p.skipExtensions(data), 40+int(order.Uint16(data[4:]))
		if end == 40 {
			end = len(data)
		}
	default:
		return false
	}
	if start > min(end, len(data)) {
		return false
	}
	transport, header := data[start:min(end, len(data))], 8
	p.Transport = transport
	switch {
	case p.Protocol == TCP && len(transport) >= 20 && transport[12]>>4 >= 5:
		header, p.Flags = int(transport[12]>>4)*4, transport[13]
	case p.Protocol == UDP && len(transport) >= 8:
		p.Flags = 0
	default:
		p.SourcePort, p.DestinationPort, p.Flags, p.Payload, p.PayloadBytes = 0, 0, 0, nil, 0
		return p.Protocol != TCP && p.Protocol != UDP
	}
	p.SourcePort, p.DestinationPort = order.Uint16(transport), order.Uint16(transport[2:])
	p.Payload, p.PayloadBytes = transport[min(header, len(transport)):], end-start-header
	return p.PayloadBytes >= 0
}

// skipExtensions returns where IPv6's headers end, or a place beyond the data.
func (p *Packet) skipExtensions(data []byte) int {
	const hopByHop, routing, fragment, options = 0, 43, 44, 60
	at := 40
	for p.Protocol == hopByHop || p.Protocol == routing || p.Protocol == fragment || p.Protocol == options {
		if at+8 > len(data) || (p.Protocol == fragment && order.Uint16(data[at+2:])>>3 != 0) {
			return len(data) + 1
		}
		p.Protocol, at = data[at], at+8+8*int(data[at+1])
	}
	return at
}
