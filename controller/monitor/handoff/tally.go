package handoff

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"kipper/controller/common/incident"
)

// Reasons come from workers too, so their number is not ours to know.
const maxReasons = 256

// ErrKilled is why a decoy ends when an admin says so.
var ErrKilled = errors.New("an admin ended the decoy")

// Count is how many attempts since the controller started had one outcome for one reason.
type Count struct {
	Outcome incident.Outcome `json:"outcome"`
	Reason  string           `json:"reason,omitempty"`
	Count   int64            `json:"count"`
}

// Active is a decoy that has an attacker in it.
type Active struct {
	incident.Incident
	// PID is the restored process, as the host numbers it.
	PID int `json:"pid"`
	end context.CancelCauseFunc
}

// Tally is what the controller has done and is doing.
type Tally struct {
	mutex  sync.Mutex
	counts map[Count]int64
	active map[string]Active
}

func (t *Tally) count(outcome incident.Outcome, reason string) { t.add(outcome, reason, 1) }

func (t *Tally) add(outcome incident.Outcome, reason string, count int64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.counts == nil {
		t.counts = map[Count]int64{}
	}
	key := Count{Outcome: outcome, Reason: reason}
	if t.counts[key] == 0 && len(t.counts) >= maxReasons {
		key.Reason = "other reasons"
	}
	t.counts[key] += count
}

// Counts lists the counts.
func (t *Tally) Counts() []Count {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	counts := []Count{}
	for key, count := range t.counts {
		key.Count = count
		counts = append(counts, key)
	}
	slices.SortFunc(counts, func(a, b Count) int {
		return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.Reason, b.Reason))
	})
	return counts
}

func (t *Tally) begin(active Active) (finish func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.active == nil {
		t.active = map[string]Active{}
	}
	t.active[active.ID] = active
	return func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		delete(t.active, active.ID)
	}
}

// Active lists the decoys in use, oldest first.
func (t *Tally) Active() []Active {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	active := slices.AppendSeq([]Active{}, maps.Values(t.active))
	slices.SortFunc(active, func(a, b Active) int { return a.Time.Compare(b.Time) })
	return active
}

// Kill ends the decoy with that name or incident ID, and reports whether there was one.
func (t *Tally) Kill(name string) bool {
	for _, active := range t.Active() {
		if active.Decoy == name || active.ID == name {
			active.end(ErrKilled)
			return true
		}
	}
	return false
}
