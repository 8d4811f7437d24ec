package handoff

import (
	"context"
	"errors"
	"slices"
	"sync"

	"kipper/controller/common/calls"
	"kipper/controller/monitor/decoy"
)

// Reasons come from workers too, so their number is not ours to know.
const maxReasons = 256

// ErrKilled is why a decoy ends when an admin says so.
var ErrKilled = errors.New("an admin ended the decoy")

// visit is a decoy in use, with the way to end it.
type visit struct {
	calls.Active
	end   context.CancelCauseFunc
	decoy *decoy.Decoy
}

// Tally is what the controller has done and is doing. The keys of its counts have a Count of zero.
type Tally struct {
	mutex  sync.Mutex
	counts map[calls.Count]int64
	// reasons has each outcome and reason once, whatever the server and the patch.
	reasons map[calls.Count]bool
	visits  []*visit
}

func (t *Tally) add(kind calls.Count, count int64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.counts == nil {
		t.counts, t.reasons = map[calls.Count]int64{}, map[calls.Count]bool{}
	}
	if reason := (calls.Count{Outcome: kind.Outcome, Reason: kind.Reason}); t.reasons[reason] || len(t.reasons) < maxReasons {
		t.reasons[reason] = true
	} else {
		kind.Reason = "other reasons"
	}
	t.counts[kind] += count
}

func (t *Tally) begin(begun *visit) (finish func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.visits = append(t.visits, begun)
	return func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		t.visits = slices.DeleteFunc(t.visits, func(each *visit) bool { return each == begun })
	}
}

// Read returns the counts and the decoys in use.
func (t *Tally) Read() (status calls.Status) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for kind, count := range t.counts {
		kind.Count = count
		status.Counts = append(status.Counts, kind)
	}
	for _, each := range t.visits {
		// A lease outlives the process of its first connection.
		each.PID = each.decoy.Container.Init.PID
		if process := each.decoy.Process; process != nil && process.Alive() {
			each.PID = process.PID
		}
		status.Active = append(status.Active, each.Active)
	}
	return status
}

// Kill ends the decoy with that name or incident ID, and reports whether there was one.
func (t *Tally) Kill(name string) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, active := range t.visits {
		if active.Decoy == name || active.ID == name {
			active.end(ErrKilled)
			return true
		}
	}
	return false
}
