package bundle

import (
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

const (
	maxSegmentBytes = 16 << 10
	// A conversation that was in TLS is shown at HTTP's port, where tools read it as what it now is.
	plainPort = 80
)

// frame is an IP packet on one of the capture's interfaces.
type frame struct {
	time time.Time
	link int
	data []byte
}

const decoyLink, conversationLink = 0, 1

type transport interface {
	gopacket.SerializableLayer
	SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
}

// packet makes an IP packet with the right lengths and checksums. It returns nil if it cannot.
func packet(from, to netip.Addr, protocol layers.IPProtocol, header gopacket.SerializableLayer, payload []byte) []byte {
	var network interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	} = &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	if from.Is4() {
		network = &layers.IPv4{Version: 4, TTL: 64, Protocol: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	}
	if summed, ok := header.(transport); ok {
		_ = summed.SetNetworkLayerForChecksum(network)
	}
	buffer, options := gopacket.NewSerializeBuffer(), gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if len(payload) > 1<<16-128 || gopacket.SerializeLayers(buffer, options, network, header, gopacket.Payload(payload)) != nil {
		return nil
	}
	return buffer.Bytes()
}

// conversationFrames writes the conversation as a TCP connection between the incident's addresses.
// The real one began before the hand-off, so no capture of it could be read.
func conversationFrames(about incident.Incident, conversation []evidence.Piece) (frames []frame) {
	client, clientErr := netip.ParseAddr(about.SourceIP)
	server, serverErr := netip.ParseAddr(about.DestinationIP)
	if clientErr != nil || serverErr != nil || len(conversation) == 0 {
		return nil
	}
	// A balancer can speak the other family.
	if client.Is4() != server.Is4() {
		client, server = netip.AddrFrom16(client.As16()), netip.AddrFrom16(server.As16())
	}
	ends := [2]netip.AddrPort{netip.AddrPortFrom(client, about.SourcePort), netip.AddrPortFrom(server, about.DestPort)}
	if about.TLS {
		ends[1] = netip.AddrPortFrom(server, plainPort)
	}
	var next [2]uint32
	send := func(at time.Time, side int, segment layers.TCP, payload []byte) {
		from, to := ends[side], ends[1-side]
		segment.SrcPort, segment.DstPort, segment.Window = layers.TCPPort(from.Port()), layers.TCPPort(to.Port()), 1<<16-1
		segment.Seq, segment.Ack, segment.ACK = next[side], next[1-side], len(frames) > 0
		if next[side] += uint32(len(payload)); segment.SYN || segment.FIN {
			next[side]++
		}
		frames = append(frames, frame{at, conversationLink, packet(from.Addr(), to.Addr(), layers.IPProtocolTCP, &segment, payload)})
	}
	send(about.Time, 0, layers.TCP{SYN: true}, nil)
	send(about.Time, 1, layers.TCP{SYN: true}, nil)
	send(about.Time, 0, layers.TCP{}, nil)
	for _, piece := range conversation {
		side := slices.Index([]evidence.Source{evidence.FromClient, evidence.FromDecoy}, piece.Source)
		for payload := range slices.Chunk(piece.Data, maxSegmentBytes) {
			send(piece.Time, side, layers.TCP{PSH: true}, payload)
			send(piece.Time, 1-side, layers.TCP{}, nil)
		}
	}
	if !about.Ended.IsZero() {
		send(about.Ended, 0, layers.TCP{FIN: true}, nil)
		send(about.Ended, 1, layers.TCP{FIN: true}, nil)
	}
	return frames
}

func writeCapture(output io.Writer, frames []frame) error {
	link := func(name, description string) pcapgo.NgInterface {
		return pcapgo.NgInterface{Name: name, Description: description, LinkType: layers.LinkTypeRaw, TimestampResolution: 9}
	}
	writer, err := pcapgo.NewNgWriterInterface(output, link("decoy", "the decoy's other traffic, as captured"),
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "Kipper"}})
	if err != nil {
		return err
	}
	if _, err := writer.AddInterface(link("conversation", "the visitor's connection in plain text, with made-up TCP headers")); err != nil {
		return err
	}
	slices.SortStableFunc(frames, func(a, b frame) int { return a.time.Compare(b.time) })
	for _, each := range frames {
		facts := gopacket.CaptureInfo{Timestamp: each.time, InterfaceIndex: each.link, CaptureLength: len(each.data), Length: len(each.data)}
		if each.data == nil {
			continue
		}
		if err := writer.WritePacket(facts, each.data); err != nil {
			return err
		}
	}
	return writer.Flush()
}
