package traffic

import (
	"slices"
	"strconv"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

// conversation is both sides of the connection.
type conversation struct {
	findings *reporter
	// name tells its pieces from those of the visit's other connections.
	name          string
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

func newConversation(job calls.Conversation, findings *reporter) *conversation {
	c := &conversation{
		findings: findings,
		name:     strconv.FormatInt(findings.conversations.Add(1), 10),
		client:   side{source: evidence.FromClient, text: messages{kind: evidence.KindRequest, start: evidence.RequestLine, emit: findings.event}},
		decoy:    side{source: evidence.FromDecoy, text: messages{kind: evidence.KindResponse, start: evidence.StatusLine, emit: findings.event}},
	}
	if job.Secrets != nil {
		var err error
		if c.client.records, c.decoy.records, err = newRecords(job.Secrets); err != nil {
			c.client.unopened, c.decoy.unopened = true, true
			findings.report(evidence.Finding{Missing: calls.NoConversation + err.Error()})
		}
	}
	return c
}

// trigger begins a moved connection with the requests that production has read, from the decoy's memory.
func (c *conversation) trigger(job calls.Conversation, memory []byte) {
	request, hasHeaders := briefOf(job.Brief).recoverSent(memory)
	if !hasHeaders {
		c.findings.report(evidence.Finding{Missing: "the triggering request's headers: they were not found whole in the decoy's memory"})
	}
	if briefOf(job.Brief).HTTP2 {
		c.name += evidence.InFrames
		c.client.frames, c.decoy.frames = newFrames(&c.client.text), newFrames(&c.decoy.text)
		c.client.text.begin(job.Began, request)
	} else {
		c.said(&c.client, job.Began, request)
	}
}

func (c *conversation) carried(header chunk, data []byte) {
	if header.Note != 0 {
		c.findings.event(evidence.Event{Time: time.Unix(0, header.UnixNano), Kind: noteKinds[header.Note], Text: incident.Printable(data)})
		return
	}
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
		c.findings.report(evidence.Finding{Piece: &evidence.Piece{Source: from.source, Time: at, Name: c.name, Data: part}})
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

// end notes the answers of HTTP/2 whose requests were never seen. The trigger's is one.
func (c *conversation) end() {
	if c.pause(); c.decoy.frames == nil || len(c.client.frames.opened) == maxRemembered {
		return
	}
	unasked := 0
	for stream := range c.decoy.frames.opened {
		if !c.client.frames.opened[stream] {
			unasked++
		}
	}
	if unasked > 1 {
		c.findings.report(evidence.Finding{Missing: "requests that came along with the trigger: the server had read their frames"})
	}
}
