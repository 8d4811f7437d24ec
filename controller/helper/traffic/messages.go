package traffic

import (
	"bytes"
	"regexp"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

const (
	maxDetailBytes  = 2048
	maxSummaryBytes = 512
	lastChunk       = "0\r\n\r\n"
)

var (
	chunkSize = regexp.MustCompile(`^[[:xdigit:]]{1,8}\r\n`)
	version   = []byte("HTTP/1.")
)

// messages cuts one side's bytes into events. It goes by first lines and by turns, and not by
// lengths: an attacker's messages are often malformed, and what follows need not be HTTP at all.
type messages struct {
	kind  evidence.Kind
	start *regexp.Regexp
	emit  func(evidence.Event)

	began time.Time
	// head is the start of the message that is not yet reported, and bare means that it has no first line.
	head []byte
	bare bool
	// long means that a message was reported in full length, and its rest makes no event.
	long bool
}

func (m *messages) add(at time.Time, data []byte) {
	// The pattern is slow on a download, and the search is not.
	for bytes.Contains(data, version) {
		found := m.start.FindIndex(data)
		if found == nil {
			break
		}
		m.more(at, data[:found[0]])
		m.begin(at, data[found[0]:found[1]])
		data = data[found[1]:]
	}
	m.more(at, data)
}

func (m *messages) begin(at time.Time, data []byte) {
	m.interrupt()
	m.more(at, data)
	m.bare = false
}

func (m *messages) more(at time.Time, data []byte) {
	if m.long || len(data) == 0 {
		return
	}
	if len(m.head) == 0 {
		m.began, m.bare = at, true
	}
	if m.head = append(m.head, data[:min(len(data), maxDetailBytes-len(m.head))]...); len(m.head) == maxDetailBytes {
		m.flush()
		m.long = true
	}
}

// interrupt ends a turn.
func (m *messages) interrupt() {
	m.flush()
	m.long = false
}

func (m *messages) flush() {
	head := m.head
	m.head = nil
	if len(head) == 0 || string(head) == lastChunk {
		return
	}
	line, _, _ := bytes.Cut(bytes.TrimLeft(head[len(chunkSize.Find(head)):], "\r\n"), []byte("\n"))
	summary := incident.Shorten(incident.Printable(bytes.TrimSuffix(line, []byte("\r"))), maxSummaryBytes)
	if m.bare {
		summary = "(more) " + summary
	}
	m.emit(evidence.Event{Time: m.began, Kind: m.kind, Text: summary, Detail: incident.Printable(head)})
}
