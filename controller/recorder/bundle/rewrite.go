package bundle

import (
	"bytes"
	"net/netip"
	"slices"

	"golang.org/x/net/dns/dnsmessage"

	"kipper/controller/common/capture"
	"kipper/controller/recorder/anonymize"
)

const dnsPort = 53

// rewriter anonymises packets. It builds each anew from the parts that it understands, so that no
// address survives in an option or a quoted header.
type rewriter struct {
	mapper *anonymize.Mapper
	// growth is by how much each direction of a TCP connection has grown, and from where on.
	growth map[[2]netip.AddrPort][]shift
}

type shift struct{ from, bytes uint32 }

func (r *rewriter) shifted(from, to netip.AddrPort, sequence uint32) uint32 {
	moved := sequence
	for _, each := range r.growth[[2]netip.AddrPort{from, to}] {
		if int32(sequence-each.from) >= 0 {
			moved += each.bytes
		}
	}
	return moved
}

// rewrite returns nil for a packet that must be left out.
func (r *rewriter) rewrite(data []byte) []byte {
	var p capture.Packet
	if !p.Decode(data) {
		return nil
	}
	var header, payload []byte
	switch {
	case p.Protocol == capture.TCP:
		header, payload = tcpHeader(p.Transport), r.mapper.Payload(p.Payload)
		if header == nil {
			return nil
		}
		r.renumber(&p, header, len(payload))
	case p.Protocol == capture.UDP && (p.SourcePort == dnsPort || p.DestinationPort == dnsPort):
		header, payload = p.Transport[:8], r.rewriteDNS(p.Payload)
	case p.Protocol == capture.UDP:
		header, payload = p.Transport[:8], r.mapper.Payload(p.Payload)
	case (p.Protocol == capture.ICMP || p.Protocol == capture.ICMPv6) && len(p.Transport) >= 8:
		// Only the type and the code stay.
		header, payload = p.Transport[:2], make([]byte, 6)
	default:
		return nil
	}
	return packet(r.mapper.Address(p.From().Addr()), r.mapper.Address(p.To().Addr()), p.Protocol, header, payload)
}

// tcpHeader copies a segment's header, or returns nil if it is not whole. Options newer than
// timestamps are blanked, since some can name an address.
func tcpHeader(segment []byte) []byte {
	const noOperation, timestamps = 1, 8
	end := int(segment[12]>>4) * 4
	if end > len(segment) {
		return nil
	}
	header := slices.Clone(segment[:end])
	for rest := header[20:]; len(rest) > 0; {
		size := 1
		if rest[0] > noOperation {
			if len(rest) < 2 || rest[1] < 2 || int(rest[1]) > len(rest) {
				return nil
			}
			size = int(rest[1])
		}
		if rest[0] > timestamps {
			copy(rest, bytes.Repeat([]byte{noOperation}, size))
		}
		rest = rest[size:]
	}
	return header
}

func (r *rewriter) renumber(p *capture.Packet, header []byte, size int) {
	sequence, acknowledged := order.Uint32(header[4:]), order.Uint32(header[8:])
	direction, end := [2]netip.AddrPort{p.From(), p.To()}, sequence+uint32(len(p.Payload))
	// A segment that is sent again has grown already.
	if shifts := r.growth[direction]; size != len(p.Payload) && (len(shifts) == 0 || int32(end-shifts[len(shifts)-1].from) > 0) {
		r.growth[direction] = append(shifts, shift{end, uint32(size - len(p.Payload))})
	}
	setNumbers(header, r.shifted(p.From(), p.To(), sequence), r.shifted(p.To(), p.From(), acknowledged))
}

// rewriteDNS keeps the questions and the addresses that answer them, which is all that a decoy is told.
func (r *rewriter) rewriteDNS(payload []byte) []byte {
	var message dnsmessage.Message
	if message.Unpack(payload) != nil {
		return nil
	}
	rename := func(name *dnsmessage.Name) { *name, _ = dnsmessage.NewName(r.mapper.Text(name.String())) }
	kept := dnsmessage.Message{Header: message.Header, Questions: message.Questions}
	for i := range kept.Questions {
		rename(&kept.Questions[i].Name)
	}
	for _, answer := range message.Answers {
		if body, ok := answer.Body.(*dnsmessage.AResource); ok {
			rename(&answer.Header.Name)
			body.A = r.mapper.Address(netip.AddrFrom4(body.A)).As4()
			kept.Answers = append(kept.Answers, answer)
		}
	}
	packed, _ := kept.Pack()
	return packed
}
