package fakenet

// This file is the world outside, as a decoy sees it.

import (
	"bytes"
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/time/rate"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/listing"
)

const (
	maxRecordedBytes = 1024
	// A visitor that has said something and then waits this long has finished.
	quietTime = 2 * time.Second
)

// reporter tells the recorder what the decoy has tried to reach.
type reporter struct {
	// answering is held for reading by each connection that has yet to be reported.
	answering sync.RWMutex
	findings  *evidence.Findings
}

func (r *reporter) report(at time.Time, kind string, destination net.Addr, sent []byte) {
	r.findings.Report(evidence.Finding{Contact: &evidence.Contact{
		Time: at.UTC(), Kind: kind, Destination: destination.String(), Sent: incident.Printable(sent),
	}})
}

// answerPort shows the banner, or answers an HTTP request with the page, and records what is sent.
func (s service) answerPort(conn net.Conn, contacts *reporter) {
	defer conn.Close()
	contacts.answering.RLock()
	began, isHTTP := time.Now(), s.Protocol == listing.OutsideHTTP
	if !isHTTP {
		_, _ = conn.Write(s.Page)
	}
	sent := make([]byte, 0, maxRecordedBytes)
	for len(sent) < cap(sent) && !(isHTTP && bytes.Contains(sent, []byte("\r\n\r\n"))) {
		_ = conn.SetReadDeadline(time.Now().Add(quietTime))
		size, err := conn.Read(sent[len(sent):cap(sent)])
		if sent = sent[:len(sent)+size]; err != nil {
			break
		}
	}
	contacts.report(began, "tcp", conn.LocalAddr(), sent)
	contacts.answering.RUnlock()
	if isHTTP {
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", len(s.Page), s.Page)
	}
	// Closing with input unread would reset the connection.
	if len(sent) == cap(sent) {
		_ = conn.SetReadDeadline(time.Now().Add(quietTime))
		_, _ = io.Copy(io.Discard, conn)
	}
}

// addressFor gives each name an address of its own in 198.18.0.0/15, which is routed nowhere.
func addressFor(name string) netip.Addr {
	hash := fnv.New32a()
	hash.Write(bytes.ToLower([]byte(name)))
	sum := hash.Sum32()
	return netip.AddrFrom4([4]byte{198, 18 + byte(sum>>16)%2, byte(sum >> 8), 1 + byte(sum)%254})
}

// answerQuery returns the name that was asked for, and the reply. Only A records exist.
func answerQuery(query []byte) (name string, reply []byte, err error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return "", nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return "", nil, err
	}
	message := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	if name = question.Name.String(); question.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 300},
			Body:   &dnsmessage.AResource{A: addressFor(name).As4()},
		}}
	}
	reply, err = message.Pack()
	return name, reply, err
}

// serveDNS replies from the address that each query went to, which the kernel passes along.
// Queries beyond the rate wait in the socket's buffer, and the kernel drops what that cannot hold.
func serveDNS(ctx context.Context, conn *net.UDPConn, queries *rate.Limiter, contacts *reporter) {
	query, sentTo := make([]byte, 1500), make([]byte, 128)
	for {
		size, sentToSize, _, client, err := conn.ReadMsgUDPAddrPort(query, sentTo)
		if err != nil || queries.Wait(ctx) != nil {
			return
		}
		if name, reply, err := answerQuery(query[:size]); err == nil {
			contacts.report(time.Now(), "dns", conn.LocalAddr(), []byte(name))
			_, _, _ = conn.WriteMsgUDPAddrPort(reply, sentTo[:sentToSize], client)
		}
	}
}
