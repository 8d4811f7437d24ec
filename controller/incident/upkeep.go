package incident

import (
	"fmt"
	"log/slog"
	"time"
)

// Copying a large store takes long, so one that failed is not tried again at once.
const putBackPause = time.Minute

// upkeep is what the recorder's goroutine remembers of its work between writes.
type upkeep struct {
	nextTrim, nextPutBack time.Time
	lastEvent             int64
	stuck, trimFails      bool
}

// maintain runs once a second, also while a write waits for room.
func (r *Recorder) maintain(now time.Time) {
	if now.After(r.nextPutBack) && !r.store.isInPlace() {
		r.putBack(now)
	}
	if now.After(r.nextTrim) && !r.trim(now) {
		r.nextTrim = now.Add(min(idleTrim, max(r.quota.Retention, tick)))
	}
}

func (r *Recorder) putBack(now time.Time) {
	err := r.store.putBack()
	if err == nil {
		r.Alert(r.store.path + " was deleted or replaced; the controller has written it again, with all its incidents")
	} else if !r.replaceIfDamaged(err) {
		r.nextPutBack = now.Add(putBackPause)
		err = fmt.Errorf("%s was deleted or replaced, and cannot be written again: %w", r.store.path, err)
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.displaced = err
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.displaced = nil
}

// Displaced says why a store whose files were deleted is not back at its path, or is nil.
func (r *Recorder) Displaced() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.displaced
}

func (r *Recorder) replaceIfDamaged(cause error) (replaced bool) {
	if !isDamaged(cause) {
		return false
	}
	if err := r.store.startAnew(r.lastEvent); err != nil {
		slog.Error("cannot replace the damaged store", "error", err)
		return false
	}
	r.Alert("the store was damaged, and a new one is started: " + cause.Error())
	return true
}

// trim reports whether there may be more to delete.
func (r *Recorder) trim(now time.Time) bool {
	done, err := r.store.trimWithReserve(r.quota, now)
	if err != nil && !r.replaceIfDamaged(err) && !r.trimFails {
		r.Alert("old incidents cannot be deleted: " + err.Error())
	}
	if r.trimFails = err != nil; r.trimFails {
		return false
	}
	if done.stuck && !r.stuck {
		r.Alert("the store is over its quota, and all that is left is held or still in a decoy")
	}
	if r.stuck = done.stuck; done.deleted == 0 {
		return false
	}
	for _, report := range done.reports {
		slog.Warn(report.Text)
	}
	r.noteLastEvent()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.health.Deleted += done.deleted
	r.announce()
	return true
}

// noteLastEvent keeps the number in memory, as a damaged store may not give it.
func (r *Recorder) noteLastEvent() {
	if number, err := r.store.LastEvent(); err == nil {
		r.lastEvent = number
	}
}
