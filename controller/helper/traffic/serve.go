// Package traffic turns one visit's traffic into evidence: it opens TLS records, finds requests and
// responses, and reads the decoy's packets. Its Guard serves the relay.
package traffic

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

const (
	maxPieceBytes = 64 << 10
	// A message is reported when its sender has been quiet for this long.
	quietTime = 50 * time.Millisecond
)

// Methods are those of the role that gathers evidence.
var Methods = []ipc.Handler{calls.FollowTraffic.Handle(serve)}

// Chunk goes before each run of bytes on the tap.
type Chunk struct {
	UnixNano int64
	// Skipped is how many of this side's bytes were lost just before.
	Skipped    int64
	Size       uint32
	FromClient bool
}

// reporter sends only as much of each source as the recorder would keep.
type reporter struct {
	findings      *evidence.Findings
	incidentBytes int64

	mutex sync.Mutex
	used  map[evidence.Source]int64
}

func newReporter(output io.Writer, incidentBytes int64) *reporter {
	return &reporter{findings: evidence.NewFindings(output), incidentBytes: incidentBytes, used: map[evidence.Source]int64{}}
}

func (r *reporter) report(finding evidence.Finding) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if piece := finding.Piece; piece != nil {
		r.used[piece.Source] += int64(len(piece.Data))
		if r.used[piece.Source] > evidence.Share(r.incidentBytes, piece.Source) {
			finding = evidence.Finding{LostBytes: int64(len(piece.Data))}
		}
	}
	r.findings.Report(finding)
}

func (r *reporter) event(event evidence.Event) { r.report(evidence.Finding{Event: &event}) }

func serve(call ipc.Call, job calls.Conversation) (ipc.None, error) {
	findings := newReporter(call.Files[0], job.IncidentBytes)
	tap, err := linux.Conn[*net.UnixConn](call.Files[1])
	if err != nil {
		return ipc.None{}, err
	}
	defer tap.Close()
	stopSniffing := func() {}
	if len(call.Files) > 3 {
		stopSniffing = sniff(call.Files[3], job, findings)
	}
	var request []byte
	_ = withPages(call.Files[2], func(pages []byte) error {
		request = recoverRequest(pages, job.Line)
		return nil
	})
	follow(tap, newConversation(job, request, findings))
	stopSniffing()
	findings.report(evidence.Finding{Finished: true})
	return ipc.None{}, nil
}

// follow reads the tap to its end.
func follow(tap net.Conn, talk *conversation) {
	// One helper serves all visits, and a fault in reading one must not blind it to the others.
	defer func() {
		if fault := recover(); fault != nil {
			talk.findings.report(evidence.Finding{Missing: fmt.Sprint("the rest of the conversation: ", fault)})
			_, _ = io.Copy(io.Discard, tap)
		}
	}()
	defer talk.pause()
	chunks := bufio.NewReader(tap)
	for {
		_ = tap.SetReadDeadline(time.Now().Add(quietTime))
		if _, err := chunks.Peek(1); err != nil {
			talk.pause()
		}
		_ = tap.SetReadDeadline(time.Time{})
		var header Chunk
		if binary.Read(chunks, binary.NativeEndian, &header) != nil {
			return
		}
		data := make([]byte, header.Size)
		if _, err := io.ReadFull(chunks, data); err != nil {
			return
		}
		talk.carried(header, data)
	}
}

// conversation is both sides of the connection.
type conversation struct {
	findings      *reporter
	client, decoy side
}

type side struct {
	source evidence.Source
	// records is nil without TLS.
	records  *records
	text     messages
	frames   *frames
	unopened bool
}

func newConversation(job calls.Conversation, request []byte, findings *reporter) *conversation {
	c := &conversation{
		findings: findings,
		client:   side{source: evidence.FromClient, text: messages{kind: evidence.KindRequest, start: requestLine, emit: findings.event}},
		decoy:    side{source: evidence.FromDecoy, text: messages{kind: evidence.KindResponse, start: statusLine, emit: findings.event}},
	}
	if job.Secrets != nil {
		var err error
		if c.client.records, c.decoy.records, err = newRecords(job.Secrets); err != nil {
			c.client.unopened, c.decoy.unopened = true, true
			findings.report(evidence.Finding{Missing: "the conversation: " + err.Error()})
		}
	}
	if request == nil {
		request = slices.Concat(job.Line, []byte("\r\n\r\n"))
		findings.report(evidence.Finding{Missing: "the triggering request's headers: they were not found whole in the decoy's memory"})
	}
	if briefOf(job.Brief).HTTP2 {
		c.client.frames, c.decoy.frames = newFrames(&c.client.text), newFrames(&c.decoy.text)
		c.client.text.begin(job.Began, request)
	} else {
		c.said(&c.client, job.Began, request)
	}
	return c
}

func (c *conversation) carried(header Chunk, data []byte) {
	from := &c.decoy
	if header.FromClient {
		from = &c.client
	}
	lost := header.Skipped
	if from.unopened {
		lost, data = lost+int64(len(data)), nil
	} else if from.records != nil {
		var err error
		if data, err = from.records.open(data, header.Skipped > 0); err != nil {
			from.unopened = true
			c.findings.report(evidence.Finding{Missing: "the rest of what the " + string(from.source) + " sent: " + err.Error()})
		}
	}
	if lost > 0 {
		c.findings.report(evidence.Finding{LostBytes: lost})
	}
	if header.Skipped > 0 && from.frames != nil {
		from.frames.unread = nil
	}
	if len(data) > 0 {
		c.said(from, time.Unix(0, header.UnixNano), data)
	}
}

func (c *conversation) said(from *side, at time.Time, data []byte) {
	for part := range slices.Chunk(data, maxPieceBytes) {
		c.findings.report(evidence.Finding{Piece: &evidence.Piece{Source: from.source, Time: at, Data: part}})
	}
	if from.frames != nil {
		from.frames.add(at, data)
		return
	}
	if from == &c.client {
		c.decoy.text.interrupt()
	} else {
		c.client.text.interrupt()
	}
	from.text.add(at, data)
}

func (c *conversation) pause() {
	c.client.text.flush()
	c.decoy.text.flush()
}
