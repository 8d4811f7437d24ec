// Package traffic turns one visit's traffic into evidence: it opens TLS records, finds requests and
// responses, and reads the decoy's packets. Its Guard serves the relay.
package traffic

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

const (
	maxPieceBytes        = 64 << 10
	maxConversationBytes = 16 << 10
	// A message is reported when its sender has been quiet for this long.
	quietTime = 50 * time.Millisecond
)

// Methods are those of the role that gathers evidence.
var Methods = []ipc.Handler{calls.FollowTraffic.Handle(serve)}

// reporter sends only as much of each source as the recorder would keep.
type reporter struct {
	findings      *evidence.Findings
	incidentBytes int64
	conversations atomic.Int64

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

func serve(call ipc.Call, job calls.Following) (ipc.None, error) {
	findings := newReporter(call.Files[0], job.IncidentBytes)
	conversations, err := linux.Conn[*net.UnixConn](call.Files[1])
	if err != nil {
		return ipc.None{}, err
	}
	defer conversations.Close()
	stopSniffing := func() {}
	if len(call.Files) > 2 {
		stopSniffing = sniff(call.Files[2], job, findings)
	}
	var following sync.WaitGroup
	for {
		next, err := linux.Receive(conversations, maxConversationBytes)
		if err != nil {
			break
		}
		following.Go(func() {
			if err := takeUp(next, findings); err != nil {
				findings.report(evidence.Finding{Missing: calls.NoConversation + err.Error()})
			}
		})
	}
	following.Wait()
	stopSniffing()
	findings.report(evidence.Finding{Finished: true})
	return ipc.None{}, nil
}

// takeUp follows one moved connection, or all of a visit's lent requests.
func takeUp(told linux.Datagram, findings *reporter) error {
	defer linux.CloseAll(told.Files...)
	var job calls.Conversation
	if err := json.Unmarshal(told.Data, &job); err != nil {
		return err
	}
	tap, err := linux.Conn[*net.UnixConn](told.Files[0])
	if err != nil {
		return err
	}
	defer tap.Close()
	talk := newConversation(job, findings)
	if job.Revisit != "" {
		findings.event(evidence.Event{Time: job.Began, Kind: evidence.KindRevisit, Text: job.Revisit})
	}
	if len(told.Files) > 1 {
		if err := withPages(told.Files[1], func(pages []byte) error {
			talk.trigger(job, pages)
			return nil
		}); err != nil {
			talk.trigger(job, nil)
		}
	}
	follow(tap, talk)
	return nil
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
	defer talk.end()
	chunks := bufio.NewReader(tap)
	for {
		_ = tap.SetReadDeadline(time.Now().Add(quietTime))
		if _, err := chunks.Peek(1); err != nil {
			talk.pause()
		}
		_ = tap.SetReadDeadline(time.Time{})
		var header chunk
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
