// Package timeline puts all that is told of one visit in order, and stores it.
package timeline

import (
	"slices"
	"sync"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/store"
)

const (
	maxEventsOfAKind = 2000
	maxContacts      = 256
	maxCommands      = 5
	maxCommandBytes  = 256
	maxMissing       = 16
	// What the store needs for a row, beside its content.
	rowBytes = 64
)

// timeline is one incident as it grows. It orders events, applies the quota and judges severity.
type timeline struct {
	writer *store.Writer
	room   int64
	// onEscalation, if set, hears when a probe becomes an interaction.
	onEscalation func()

	mutex      sync.Mutex // guards the rest
	record     evidence.Incident
	changed    bool
	events     []evidence.Event
	pieces     []evidence.Piece
	used       map[string]int64
	counts     map[evidence.Kind]int
	answered   bool
	askedAgain bool
	// revisits counts the later probes whose request has not been seen yet.
	revisits int
	programs map[int]program
	// scripts are the processes that were started to run the PHP of a trap.
	scripts map[int]bool
}

func newTimeline(writer *store.Writer, room int64) *timeline {
	return &timeline{
		writer: writer, room: room, used: map[string]int64{}, counts: map[evidence.Kind]int{}, programs: map[int]program{}, scripts: map[int]bool{},
	}
}

func (t *timeline) share(name string) int64 { return evidence.Share(t.room, name) }

func (t *timeline) spend(name string, bytes int) bool {
	if t.used[name]+int64(bytes)+rowBytes > t.share(name) {
		return false
	}
	t.used[name] += int64(bytes) + rowBytes
	return true
}

// update changes the incident.
func (t *timeline) update(change func(*evidence.Incident)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	change(&t.record)
	t.changed = true
}

func (t *timeline) hasEnded() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.record.End != ""
}

func (t *timeline) lose(events, bytes int64) {
	if events > 0 || bytes > 0 {
		t.update(func(*evidence.Incident) { t.count(max(0, events), max(0, bytes)) })
	}
}

func (t *timeline) count(lostEvents, lostBytes int64) {
	t.record.LostEvents, t.record.LostBytes, t.changed = t.record.LostEvents+lostEvents, t.record.LostBytes+lostBytes, true
	t.writer.CountLostEvents(lostEvents)
}

func (t *timeline) miss(what string) {
	t.update(func(record *evidence.Incident) {
		if what = incident.Shorten(incident.Inert(what), maxCommandBytes); len(record.Missing) < maxMissing && !slices.Contains(record.Missing, what) {
			record.Missing = append(record.Missing, what)
		}
	})
}

// keep reports whether there was room for the piece.
func (t *timeline) keep(piece evidence.Piece) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !t.spend(string(piece.Source), len(piece.Data)) {
		t.count(0, int64(len(piece.Data)))
		return false
	}
	t.pieces = append(t.pieces, piece)
	return true
}

func (t *timeline) add(event evidence.Event) {
	event = event.Rewrite(incident.Inert)
	// No clock, and no helper, may put an event before its cause or hold it back.
	if now := time.Now(); event.Time.After(now) {
		event.Time = now
	}
	share := "other events"
	if event.Kind == evidence.KindExec {
		share = "programs"
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if event.Time.Before(t.record.Time) {
		event.Time = t.record.Time
	}
	if event.Kind == evidence.KindRequest || event.Kind == evidence.KindResponse {
		if !t.spend("details", len(event.Detail)) {
			event.Detail = ""
		}
	}
	if t.counts[event.Kind] == maxEventsOfAKind || !t.spend(share, sizeOf(event)) {
		t.count(1, 0)
		return
	}
	t.counts[event.Kind]++
	event.Time = event.Time.UTC().Round(0)
	t.events = append(t.events, event)
}

// sizeOf leaves out a request's or a response's detail, which has a share of its own.
func sizeOf(event evidence.Event) int {
	const fixedBytes = 128
	size := fixedBytes + len(event.Text) + len(event.Destination) + len(event.Transport)
	switch {
	case event.Process != nil && event.File == nil:
		size += len(event.Text) + 3*len(event.Process.Args) + len(event.Process.Executable)
	case event.File != nil:
		size += len(event.Text) + len(event.File.Target) + fixedBytes
	case event.Kind == evidence.KindSent:
		size += len(event.Detail)
	}
	return size
}

// flush stores the events from before `until`. If the visit has ended, it adds the last one.
func (t *timeline) flush(until time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	slices.SortStableFunc(t.events, func(a, b evidence.Event) int { return a.Time.Compare(b.Time) })
	due := slices.IndexFunc(t.events, func(event evidence.Event) bool { return event.Time.After(until) })
	if due < 0 || t.record.End != "" {
		due = len(t.events)
	}
	change := evidence.Change{Incident: &t.record, Events: slices.Clone(t.events[:due]), Pieces: t.pieces}
	if due == 0 && len(t.pieces) == 0 && !t.changed {
		return
	}
	t.events, t.pieces, t.changed = slices.Delete(t.events, 0, due), nil, false
	for i := range change.Events {
		t.judge(&change.Events[i])
	}
	var last []evidence.Event
	if t.record.End != "" {
		last = append(last, evidence.Ending(t.record))
	}
	if change.Events = append(change.Events, last...); t.writer.Add(change) {
		return
	}
	t.count(int64(due), 0)
	for _, piece := range change.Pieces {
		t.count(0, int64(len(piece.Data)))
	}
	if last != nil {
		t.record.Contacts, t.record.MoreContacts = nil, t.record.MoreContacts+len(t.record.Contacts)
		t.writer.Add(evidence.Change{Incident: &t.record, Events: last})
	}
}
