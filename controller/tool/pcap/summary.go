package pcap

import (
	"bufio"
	"fmt"
	"io"
	"net/netip"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"kipper/controller/common/capture"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/anonymize"
)

const (
	// Of flows, and of answers.
	maxListed = 1_000_000
	dnsPort   = 53
)

// Summary is a capture's TCP flows and DNS answers, each in the order of their first packets.
type Summary struct {
	Packets int64 `json:"packets"`
	// Undecoded counts the frames that hold no IP packet with whole headers.
	Undecoded int64    `json:"undecoded"`
	Flows     []Flow   `json:"flows"`
	Answers   []Answer `json:"dns_answers"`
	// Unlisted counts the packets and answers that came after a million flows or answers.
	Unlisted int64 `json:"unlisted,omitempty"`
}

// Flow is one TCP connection. Its client is who sent the SYN, or else the first packet.
type Flow struct {
	Start   time.Time      `json:"start"`
	Seconds float64        `json:"seconds"`
	Client  netip.AddrPort `json:"client"`
	Server  netip.AddrPort `json:"server"`
	Packets int64          `json:"packets"`
	// These count payload, that of repeated packets too.
	ClientBytes int64 `json:"client_bytes"`
	ServerBytes int64 `json:"server_bytes"`
	// State is "open", "closed" or "reset".
	State string `json:"state"`
}

// Answer is one record of a DNS response over UDP.
type Answer struct {
	Time  time.Time `json:"time"`
	Name  string    `json:"name"`
	Type  string    `json:"type"`
	TTL   uint32    `json:"ttl"`
	Value string    `json:"value"`
}

// A flow's key has its lesser end first, so that both directions meet. Most traffic has the short one.
type (
	shortKey [2]uint64
	longKey  [2]netip.AddrPort
)

// tally is a flow while it is counted.
type tally struct {
	first, last, packets int64
	// bytes are indexed by whether the greater end sent them, as client is.
	bytes  [2]int64
	client uint8
	flags  byte
}

type summarizer struct {
	Summary
	mapper  *anonymize.Mapper
	packet  capture.Packet
	short   map[shortKey]int32
	long    map[longKey]int32
	tallies []tally
}

// Summarize reads a capture. With ErrDamaged, it still returns all that came before the damage.
func Summarize(input io.Reader, mapper *anonymize.Mapper) (Summary, error) {
	s := &summarizer{Summary: Summary{Flows: []Flow{}, Answers: []Answer{}}, mapper: mapper, short: map[shortKey]int32{}, long: map[longKey]int32{}}
	err := read(input, s.take)
	// Addresses are mapped once each, and not for each packet.
	mapped := map[netip.Addr]netip.Addr{}
	for i, counted := range s.tallies {
		flow := &s.Flows[i]
		flow.Start, flow.Seconds = time.Unix(0, counted.first).UTC(), time.Duration(counted.last-counted.first).Seconds()
		flow.Packets, flow.ClientBytes, flow.ServerBytes = counted.packets, counted.bytes[counted.client], counted.bytes[1-counted.client]
		flow.State = "open"
		if counted.flags&capture.RST != 0 {
			flow.State = "reset"
		} else if counted.flags&capture.FIN != 0 {
			flow.State = "closed"
		}
		for _, end := range []*netip.AddrPort{&flow.Client, &flow.Server} {
			if mapper == nil {
				break
			}
			address, known := mapped[end.Addr()]
			if !known {
				address = mapper.Address(end.Addr())
				mapped[end.Addr()] = address
			}
			*end = netip.AddrPortFrom(address, end.Port())
		}
	}
	return s.Summary, err
}

func (s *summarizer) take(at int64, ip []byte) {
	s.Packets++
	switch p := &s.packet; {
	case !decodeInnermost(p, ip):
		s.Undecoded++
	case p.Protocol == capture.TCP && len(p.Source) == 4:
		from, to := uint64(order.Uint32(p.Source))<<16|uint64(p.SourcePort), uint64(order.Uint32(p.Destination))<<16|uint64(p.DestinationPort)
		countIn(s, s.short, shortKey{min(from, to), max(from, to)}, from > to, at)
	case p.Protocol == capture.TCP:
		key := longKey{p.From(), p.To()}
		greater := key[0].Compare(key[1]) > 0
		if greater {
			key[0], key[1] = key[1], key[0]
		}
		countIn(s, s.long, key, greater, at)
	case p.Protocol == capture.UDP && p.SourcePort == dnsPort:
		s.readAnswers(at, p.Payload)
	}
}

func countIn[Key comparable](s *summarizer, flows map[Key]int32, key Key, fromGreater bool, at int64) {
	p, sender := &s.packet, uint8(0)
	if fromGreater {
		sender = 1
	}
	index, known := flows[key]
	// A SYN after the end is a new connection on the same ports.
	if !known || (p.Flags&(capture.SYN|capture.ACK) == capture.SYN && s.tallies[index].flags&(capture.FIN|capture.RST) != 0) {
		if len(s.tallies) == maxListed {
			s.Unlisted++
			return
		}
		flow, client := Flow{Client: p.From(), Server: p.To()}, sender
		if p.Flags&(capture.SYN|capture.ACK) == capture.SYN|capture.ACK {
			flow.Client, flow.Server, client = flow.Server, flow.Client, 1-sender
		}
		index = int32(len(s.tallies))
		flows[key], s.Flows, s.tallies = index, append(s.Flows, flow), append(s.tallies, tally{first: at, last: at, client: client})
	}
	counted := &s.tallies[index]
	counted.packets++
	counted.bytes[sender&1] += int64(p.PayloadBytes)
	counted.last, counted.flags = max(counted.last, at), counted.flags|p.Flags
}

func (s *summarizer) readAnswers(at int64, payload []byte) {
	var parser dnsmessage.Parser
	if header, err := parser.Start(payload); err != nil || !header.Response || parser.SkipAllQuestions() != nil {
		return
	}
	text := func(value any) string { return s.mapper.Text(incident.Printable(fmt.Append(nil, value))) }
	for {
		record, err := parser.Answer()
		if err != nil {
			return
		}
		answer := Answer{Time: time.Unix(0, at).UTC(), Name: text(record.Header.Name), TTL: record.Header.TTL}
		switch body := record.Body.(type) {
		case *dnsmessage.AResource:
			answer.Type, answer.Value = "A", s.mapper.Address(netip.AddrFrom4(body.A)).String()
		case *dnsmessage.AAAAResource:
			answer.Type, answer.Value = "AAAA", s.mapper.Address(netip.AddrFrom16(body.AAAA)).String()
		case *dnsmessage.CNAMEResource:
			answer.Type, answer.Value = "CNAME", text(body.CNAME)
		case *dnsmessage.NSResource:
			answer.Type, answer.Value = "NS", text(body.NS)
		case *dnsmessage.PTRResource:
			answer.Type, answer.Value = "PTR", text(body.PTR)
		case *dnsmessage.MXResource:
			answer.Type, answer.Value = "MX", text(body.MX)
		case *dnsmessage.SRVResource:
			answer.Type, answer.Value = "SRV", text(body.Target)
		case *dnsmessage.TXTResource:
			answer.Type, answer.Value = "TXT", text(body.TXT)
		default:
			answer.Type, answer.Value = fmt.Sprint("TYPE", uint16(record.Header.Type)), "-"
		}
		if len(s.Answers) == maxListed {
			s.Unlisted++
			return
		}
		s.Answers = append(s.Answers, answer)
	}
}

// Print writes the summary for people.
func (s Summary) Print(output io.Writer) error {
	const timeFormat = "2006-01-02 15:04:05.000"
	lines, width := bufio.NewWriter(output), len("255.255.255.255:65535")
	for _, flow := range s.Flows {
		if flow.Client.Addr().Is6() {
			width = max(width, len(flow.Client.String()), len(flow.Server.String()))
		}
	}
	fmt.Fprintf(lines, "%d packets (%d not decoded, %d not listed), %d TCP flows, %d DNS answers\n",
		s.Packets, s.Undecoded, s.Unlisted, len(s.Flows), len(s.Answers))
	if len(s.Flows) > 0 {
		fmt.Fprintf(lines, "\n%-23s  %9s  %-*s  %-*s  %8s  %12s  %12s  STATE\n",
			"START, UTC", "SECONDS", width, "CLIENT", width, "SERVER", "PACKETS", "CLIENT BYTES", "SERVER BYTES")
	}
	for _, f := range s.Flows {
		fmt.Fprintf(lines, "%s  %9.3f  %-*s  %-*s  %8d  %12d  %12d  %s\n",
			f.Start.Format(timeFormat), f.Seconds, width, f.Client, width, f.Server, f.Packets, f.ClientBytes, f.ServerBytes, f.State)
	}
	if len(s.Answers) > 0 {
		fmt.Fprintf(lines, "\n%-23s  %-5s  %7s  NAME AND VALUE\n", "TIME, UTC", "TYPE", "TTL")
	}
	for _, a := range s.Answers {
		fmt.Fprintf(lines, "%s  %-5s  %7d  %s %s\n", a.Time.Format(timeFormat), a.Type, a.TTL, a.Name, a.Value)
	}
	return lines.Flush()
}
