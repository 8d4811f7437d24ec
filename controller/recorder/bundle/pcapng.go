package bundle

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"time"

	"kipper/controller/common/capture"
	"kipper/controller/common/evidence"
)

const (
	maxSegmentBytes = 16 << 10
	// A conversation that was in TLS is shown at HTTP's port, where tools read it as what it now is.
	plainPort = 80
)

// frame is an IP packet on one of the capture's interfaces.
type frame struct {
	time time.Time
	link uint32
	data []byte
}

const decoyLink, conversationLink = 0, 1

var order = binary.BigEndian

// checksum is the Internet's.
func checksum(parts ...[]byte) uint16 {
	var sum uint32
	for i, each := range slices.Concat(parts...) {
		sum += uint32(each) << (8 - i%2*8)
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum>>16 + sum)
}

// packet makes an IP packet with the right lengths and checksums. It returns nil if the payload is too long.
func packet(from, to netip.Addr, protocol byte, header, payload []byte) []byte {
	if len(payload) > 1<<16-128 {
		return nil
	}
	const hops = 64
	addresses, body := slices.Concat(from.AsSlice(), to.AsSlice()), slices.Concat(header, payload)
	size := order.AppendUint16(nil, uint16(len(body)))
	pseudoHeader, sumAt := slices.Concat(addresses, []byte{0, protocol}, size), 2
	switch protocol {
	case capture.TCP:
		sumAt = 16
	case capture.UDP:
		sumAt = 6
		copy(body[4:], size)
	case capture.ICMP:
		pseudoHeader = nil
	}
	clear(body[sumAt:][:2])
	sum := checksum(pseudoHeader, body)
	if sum == 0 && protocol == capture.UDP {
		sum = 0xffff // Zero would mean that there is none.
	}
	order.PutUint16(body[sumAt:], sum)
	if !from.Is4() {
		return slices.Concat([]byte{0x60, 0, 0, 0}, size, []byte{protocol, hops}, addresses, body)
	}
	ip := append([]byte{0: 0x45, 8: hops, 9: protocol, 11: 0}, addresses...)
	order.PutUint16(ip[2:], uint16(len(ip)+len(body)))
	order.PutUint16(ip[10:], checksum(ip))
	return append(ip, body...)
}

// conversationFrames writes the conversation as a TCP connection between the incident's addresses.
// The real one began before the hand-off, so no capture of it could be read.
func conversationFrames(about evidence.Incident, conversation []evidence.Piece) (frames []frame) {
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
	send := func(at time.Time, side int, flags byte, payload []byte) {
		from, to := ends[side], ends[1-side]
		if len(frames) > 0 {
			flags |= capture.ACK
		}
		header := []byte{12: 5 << 4, 13: flags, 14: 0xff, 15: 0xff, 19: 0}
		order.PutUint32(header, uint32(from.Port())<<16|uint32(to.Port()))
		setNumbers(header, next[side], next[1-side])
		next[side] += uint32(len(payload))
		if flags&(capture.SYN|capture.FIN) != 0 {
			next[side]++
		}
		frames = append(frames, frame{at, conversationLink, packet(from.Addr(), to.Addr(), capture.TCP, header, payload)})
	}
	send(about.Time, 0, capture.SYN, nil)
	send(about.Time, 1, capture.SYN, nil)
	send(about.Time, 0, 0, nil)
	for _, piece := range conversation {
		side := slices.Index([]evidence.Source{evidence.FromClient, evidence.FromDecoy}, piece.Source)
		for payload := range slices.Chunk(piece.Data, maxSegmentBytes) {
			send(piece.Time, side, capture.PSH, payload)
			send(piece.Time, 1-side, 0, nil)
		}
	}
	if !about.Ended.IsZero() {
		send(about.Ended, 0, capture.FIN, nil)
		send(about.Ended, 1, capture.FIN, nil)
	}
	return frames
}

func setNumbers(tcpHeader []byte, sequence, acknowledged uint32) {
	order.PutUint64(tcpHeader[4:], uint64(sequence)<<32|uint64(acknowledged))
}

// pcapng returns a file of the frames, in the order of their times.
func pcapng(frames []frame) (file []byte) {
	const sectionBlock, interfaceBlock, packetBlock, byteOrderMark, version, rawIP = 0x0a0d0d0a, 1, 6, 0x1a2b3c4d, 1, 101
	const name, description, application, resolution, nanoseconds = 2, 3, 4, 9, "\x09"
	words := func(values ...uint32) []byte {
		data, _ := binary.Append(nil, binary.LittleEndian, values)
		return data
	}
	padded := func(data []byte) []byte { return slices.Concat(data, make([]byte, -len(data)&3)) }
	option := func(code uint32, text string) []byte {
		return padded(append(words(code|uint32(len(text))<<16), text...))
	}
	block := func(kind uint32, parts ...[]byte) {
		body := slices.Concat(parts...)
		size := uint32(12 + len(body))
		file = append(file, slices.Concat(words(kind, size), body, words(size))...)
	}
	block(sectionBlock, words(byteOrderMark, version, math.MaxUint32, math.MaxUint32), option(application, "Kipper"), words(0))
	for _, link := range [][2]string{
		decoyLink:        {"decoy", "the decoy's other traffic, as captured"},
		conversationLink: {"conversation", "the visitor's connection in plain text, with made-up TCP headers"},
	} {
		block(interfaceBlock, words(rawIP, 0), option(name, link[0]), option(description, link[1]), option(resolution, nanoseconds), words(0))
	}
	slices.SortStableFunc(frames, func(a, b frame) int { return a.time.Compare(b.time) })
	for _, each := range frames {
		if at, size := each.time.UnixNano(), uint32(len(each.data)); each.data != nil {
			block(packetBlock, words(each.link, uint32(at>>32), uint32(at), size, size), padded(each.data))
		}
	}
	return file
}
