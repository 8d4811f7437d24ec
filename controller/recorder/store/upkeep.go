package store

import (
	"fmt"
	"log/slog"
	"time"
)

// Copying a large store takes long, so one that failed is not tried again at once.
const putBackPause = time.Minute

// upkeep is what the writer's goroutine remembers of its work between writes.
type upkeep struct {
	nextTrim, nextPutBack time.Time
	lastEvent             int64
	stuck, trimFails      bool
}

// maintain runs once a second, also while a write waits for room.
func (w *Writer) maintain(now time.Time) {
	if now.After(w.nextPutBack) && !w.store.isInPlace() {
		w.putBack(now)
	}
	if now.After(w.nextTrim) && !w.trim(now) {
		w.nextTrim = now.Add(min(idleTrim, max(w.quota.Retention, tick)))
	}
}

func (w *Writer) putBack(now time.Time) {
	err := w.store.putBack()
	if err == nil {
		w.Alert(w.store.path + " was deleted or replaced; the controller has written it again, with all its incidents")
	} else if !w.replaceIfDamaged(err) {
		w.nextPutBack = now.Add(putBackPause)
		err = fmt.Errorf("%s was deleted or replaced, and cannot be written again: %w", w.store.path, err)
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.displaced = err
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.displaced = nil
}

// Displaced says why a store whose files were deleted is not back at its path, or is nil.
func (w *Writer) Displaced() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.displaced
}

func (w *Writer) replaceIfDamaged(cause error) (replaced bool) {
	if !isDamaged(cause) {
		return false
	}
	if err := w.store.startAnew(w.lastEvent); err != nil {
		slog.Error("cannot replace the damaged store", "error", err)
		return false
	}
	w.Alert("the store was damaged, and a new one is started: " + cause.Error())
	return true
}

// trim reports whether there may be more to delete.
func (w *Writer) trim(now time.Time) bool {
	done, err := w.store.trimWithReserve(w.quota, now)
	if err != nil && !w.replaceIfDamaged(err) && !w.trimFails {
		w.Alert("old incidents cannot be deleted: " + err.Error())
	}
	if w.trimFails = err != nil; w.trimFails {
		return false
	}
	if done.stuck && !w.stuck {
		w.Alert("the store is over its quota, and all that is left is held or still in a decoy")
	}
	if w.stuck = done.stuck; done.deleted == 0 {
		return false
	}
	for _, report := range done.reports {
		slog.Warn(report.Text)
	}
	w.noteLastEvent()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.health.Deleted += done.deleted
	w.announce()
	return true
}

// noteLastEvent keeps the number in memory, as a damaged store may not give it.
func (w *Writer) noteLastEvent() {
	if number, err := w.store.LastEvent(); err == nil {
		w.lastEvent = number
	}
}
