package bundle

import (
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/net/dns/dnsmessage"

	"kipper/controller/common/anonymize"
	"kipper/controller/common/capture"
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
	var header gopacket.SerializableLayer
	var payload []byte
	switch {
	case p.Protocol == capture.TCP:
		var segment layers.TCP
		if segment.DecodeFromBytes(p.Transport, gopacket.NilDecodeFeedback) != nil {
			return nil
		}
		header, payload = &segment, r.mapper.Payload(p.Payload)
		r.renumber(&p, &segment, len(payload))
	case p.Protocol == capture.UDP:
		header = &layers.UDP{SrcPort: layers.UDPPort(p.SourcePort), DstPort: layers.UDPPort(p.DestinationPort)}
		if payload = r.mapper.Payload(p.Payload); p.SourcePort == dnsPort || p.DestinationPort == dnsPort {
			payload = r.rewriteDNS(p.Payload)
		}
	case p.Protocol == capture.ICMP && len(p.Transport) >= 8:
		header = &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(p.Transport[0], p.Transport[1])}
	case p.Protocol == capture.ICMPv6 && len(p.Transport) >= 8:
		header, payload = &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(p.Transport[0], p.Transport[1])}, make([]byte, 4)
	default:
		return nil
	}
	return packet(r.mapper.Address(p.From().Addr()), r.mapper.Address(p.To().Addr()), layers.IPProtocol(p.Protocol), header, payload)
}

func (r *rewriter) renumber(p *capture.Packet, segment *layers.TCP, size int) {
	direction, end := [2]netip.AddrPort{p.From(), p.To()}, segment.Seq+uint32(len(p.Payload))
	// A segment that is sent again has grown already.
	if shifts := r.growth[direction]; size != len(p.Payload) && (len(shifts) == 0 || int32(end-shifts[len(shifts)-1].from) > 0) {
		r.growth[direction] = append(shifts, shift{end, uint32(size - len(p.Payload))})
	}
	segment.Seq, segment.Ack = r.shifted(p.From(), p.To(), segment.Seq), r.shifted(p.To(), p.From(), segment.Ack)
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
