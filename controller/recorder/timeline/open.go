package timeline

// This file lets a source's trapped requests and its visit share one incident, whichever comes first.

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/store"
)

const (
	// Beyond this, a scan's requests are only counted.
	maxListedAttempts = 500
	// Beyond this, those without a visit are read from the store again when they are needed.
	maxCached = 1024
)

// Open has the incidents that can still grow. Set its exported fields before use.
type Open struct {
	Writer *store.Writer
	Reader *store.Store
	// Room is each incident's quota, in bytes.
	Room int64

	mutex sync.Mutex // guards the rest
	byID  map[string]*opened
}

type opened struct {
	*timeline
	hasVisit bool
	touched  time.Time
}

// take returns the incident with the attempt's id, which it begins if there is none. Hold the mutex.
func (o *Open) take(attempt incident.Attempt) (_ *opened, isNew bool) {
	if o.byID == nil {
		o.byID = map[string]*opened{}
	}
	known := o.byID[attempt.ID]
	if known == nil {
		known = &opened{timeline: newTimeline(o.Writer, o.Room)}
		var err error
		if known.record, err = o.Reader.Get(attempt.ID); err != nil || known.record.Outcome == incident.Pending {
			known.record, isNew = evidence.Incident{Attempt: attempt}, true
			o.Writer.Add(evidence.Concluded(known.record))
		}
		o.byID[attempt.ID] = known
	}
	known.touched = time.Now()
	return known, isNew
}

func trapped(attempt incident.Attempt) evidence.Event {
	text := fmt.Sprintf("%s, %s: %s", attempt.Patch, attempt.Outcome, incident.Shorten(attempt.Request, maxCommandBytes))
	return evidence.Event{Time: attempt.Time, Kind: evidence.KindTrapped, Text: text, Detail: attempt.Reason}
}

// Add takes a trapped request, with any word of a honeytoken in it. One that was lent is in its visit's traffic already.
func (o *Open) Add(attempt incident.Attempt, returned string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	known, isNew := o.take(attempt)
	if known.hasEnded() {
		return
	}
	isListed := false
	if !isNew && attempt.Outcome != incident.Decoy {
		known.update(func(record *evidence.Incident) {
			record.MoreAttempts++
			record.Blockable = record.Blockable && (attempt.Blockable || record.Severity > evidence.Probe)
			isListed = record.MoreAttempts <= maxListedAttempts
		})
	}
	if isListed {
		known.add(trapped(attempt))
	}
	if returned != "" {
		known.add(evidence.Event{Time: attempt.Time, Kind: evidence.KindReturned, Text: returned})
	}
}

// Flush stores what Add has been given, and calls wait for the writer to catch up. A visit flushes itself.
func (o *Open) Flush(wait func()) {
	began := time.Now()
	o.mutex.Lock()
	for _, each := range o.byID {
		if !each.hasVisit && !each.hasEnded() {
			each.flush(began)
		}
	}
	o.mutex.Unlock()
	wait()
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if len(o.byID) > maxCached {
		maps.DeleteFunc(o.byID, func(_ string, each *opened) bool { return !each.hasVisit && each.touched.Before(began) })
	}
}

// begin returns the timeline for a visit, or nil if that has been recorded to its end.
func (o *Open) begin(attempt incident.Attempt) *timeline {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	known, _ := o.take(attempt)
	if known.hasEnded() {
		return nil
	}
	known.hasVisit = true
	if known.record.Outcome != incident.Decoy {
		known.update(func(record *evidence.Incident) {
			record.Outcome, record.Reason, record.Decoy, record.Method = attempt.Outcome, "", attempt.Decoy, attempt.Method
			record.HandoffMS, record.Honeytokens, record.Blockable = attempt.HandoffMS, slices.Clone(attempt.Honeytokens), attempt.Blockable
		})
		known.add(trapped(attempt))
	}
	return known.timeline
}

// end keeps only the fact, so that a request which comes late cannot write the incident again.
func (o *Open) end(id string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	ended := newTimeline(o.Writer, 0)
	ended.record.End = "ended"
	o.byID[id] = &opened{timeline: ended, touched: time.Now()}
}
