package handoff

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
)

// Reasons come from workers too, so their number is not ours to know.
const maxReasons = 256

// ErrKilled is why a decoy ends when an admin says so.
var ErrKilled = errors.New("an admin ended the decoy")

// visit is a decoy in use, with the way to end it.
type visit struct {
	calls.Active
	end context.CancelCauseFunc
}

// Tally is what the controller has done and is doing. The keys of its counts have a Count of zero.
type Tally struct {
	mutex    sync.Mutex
	counts   map[calls.Count]int64
	attempts map[calls.AttemptCount]int64
	visits   []*visit
}

func (t *Tally) add(outcome incident.Outcome, reason string, count int64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.counts == nil {
		t.counts = map[calls.Count]int64{}
	}
	key := calls.Count{Outcome: outcome, Reason: reason}
	if t.counts[key] == 0 && len(t.counts) >= maxReasons {
		key.Reason = "other reasons"
	}
	t.counts[key] += count
}

func (t *Tally) addAttempts(key calls.AttemptCount, count int64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.attempts == nil {
		t.attempts = map[calls.AttemptCount]int64{}
	}
	t.attempts[key] += count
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

// Read returns the counts, and the decoys in use from the oldest on.
func (t *Tally) Read() (status calls.Status) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	counts, active := []calls.Count{}, []calls.Active{}
	for key, count := range t.counts {
		key.Count = count
		counts = append(counts, key)
	}
	slices.SortFunc(counts, func(a, b calls.Count) int {
		return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.Reason, b.Reason))
	})
	for key, count := range t.attempts {
		key.Count = count
		status.Attempts = append(status.Attempts, key)
	}
	for _, each := range t.visits {
		active = append(active, each.Active)
	}
	slices.SortFunc(active, func(a, b calls.Active) int { return a.Time.Compare(b.Time) })
	status.State.Counts, status.State.Decoys = counts, active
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
