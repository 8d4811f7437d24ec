package store

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/status"
)

const (
	queueLength    = 8192
	maxQueuedBytes = 32 << 20
	// An attempt or an alert is this small, and gets in however much evidence is waiting.
	smallBytes = 5 << 10
	maxBatch   = 512
	// A disk that is full is waited for. Any other fault gets this many tries.
	maxTries     = 3
	tick         = time.Second
	idleTrim     = time.Minute
	maxAlerts    = 10
	alertsShown  = 24 * time.Hour
	bytesPerItem = 512
)

// queued is a change, or else the place of a Flush.
type queued struct {
	evidence.Change
	flushed chan struct{}
}

// Writer writes to the store in the background, so that a slow disk never slows a hand-off.
type Writer struct {
	store   *Store
	quota   Quota
	queue   chan queued
	queued  atomic.Int64
	lost    atomic.Int64
	closing chan struct{}
	done    chan struct{}
	upkeep

	mutex     sync.Mutex // guards the rest
	health    status.Store
	alerts    []calls.Alert
	changed   chan struct{}
	displaced error
}

// NewWriter becomes the store's one writer of incidents.
func NewWriter(store *Store, quota Quota) (*Writer, error) {
	alerts, err := store.lastAlerts()
	if err != nil {
		return nil, err
	}
	writer := &Writer{
		store: store, quota: quota, queue: make(chan queued, queueLength),
		closing: make(chan struct{}), done: make(chan struct{}), changed: make(chan struct{}),
	}
	for _, event := range slices.Backward(alerts) {
		writer.alerts = append(writer.alerts, calls.Alert{Time: event.Time, Text: event.Text})
	}
	go writer.run()
	return writer, nil
}

// CloseInterrupted ends the incidents that an earlier controller left open. Call it before any Add.
func (w *Writer) CloseInterrupted() error {
	interrupted, err := w.store.interrupted()
	if err == nil && w.store.Save(interrupted...) != nil {
		for _, change := range interrupted {
			w.Add(change)
		}
	}
	return err
}

// evidenceBytes is about what a change's evidence takes in memory.
func evidenceBytes(c evidence.Change) (bytes int64) {
	for _, piece := range c.Pieces {
		bytes += int64(bytesPerItem + len(piece.Data))
	}
	for _, event := range c.Events {
		bytes += int64(bytesPerItem + 2*len(event.Text) + len(event.Detail))
	}
	if c.Incident != nil {
		for _, contact := range c.Incident.Contacts {
			bytes += int64(bytesPerItem + len(contact.Sent))
		}
	}
	return bytes
}

// Add queues a change, and reports whether there was room. It never waits.
func (w *Writer) Add(change evidence.Change) bool {
	if change.Incident != nil {
		// The copy shares no slice with the caller's.
		change.Incident = new(evidence.RewriteIncident(*change.Incident, incident.Inert))
		change.Incident.Stages = slices.Clone(change.Incident.Stages)
	}
	bytes := evidenceBytes(change)
	if before := w.queued.Add(bytes) - bytes; bytes <= smallBytes || before < maxQueuedBytes {
		select {
		case w.queue <- queued{Change: change}:
			return true
		default:
		}
	}
	w.queued.Add(-bytes)
	w.lost.Add(1)
	return false
}

// Flush returns once all that was added before it is stored or counted as lost, or ctx has ended.
func (w *Writer) Flush(ctx context.Context) {
	flushed := make(chan struct{})
	select {
	case w.queue <- queued{flushed: flushed}:
	case <-ctx.Done():
	}
	select {
	case <-flushed:
	case <-ctx.Done():
	}
}

// Alert raises one for what the recorder finds out itself.
func (w *Writer) Alert(text string) {
	alert := calls.Alert{Time: time.Now().UTC(), Text: incident.Inert(text)}
	slog.Error("ALERT", "text", alert.Text)
	w.AddAlert(alert)
}

// AddAlert stores an alert that belongs to no incident.
func (w *Writer) AddAlert(alert calls.Alert) {
	w.Add(evidence.Change{Events: []evidence.Event{{Time: alert.Time, Kind: evidence.KindAlert, Severity: evidence.Safety, Text: alert.Text}}})
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.alerts = append(w.alerts[max(0, len(w.alerts)+1-maxAlerts):], alert)
}

// Alerts returns the newest ten of the last day.
func (w *Writer) Alerts() []calls.Alert {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.DeleteFunc(append([]calls.Alert{}, w.alerts...), func(alert calls.Alert) bool { return time.Since(alert.Time) > alertsShown })
}

// Lost counts the changes that the queue or the disk had no room for.
func (w *Writer) Lost() int64 { return w.lost.Load() }

// CountLostEvents adds to Health.LostEvents.
func (w *Writer) CountLostEvents(count int64) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.health.LostEvents += count
}

// Health reports on the writing, but not on what the store holds.
func (w *Writer) Health() status.Store {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.health
}

// Changed returns a channel that is closed when more has been stored.
func (w *Writer) Changed() <-chan struct{} {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.changed
}

// Close writes what is queued. What is added later is not stored.
func (w *Writer) Close() {
	close(w.closing)
	<-w.done
}

func (w *Writer) run() {
	defer close(w.done)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	w.noteLastEvent()
	for {
		select {
		case first := <-w.queue:
			w.write(first)
		case now := <-ticker.C:
			w.maintain(now)
		case <-w.closing:
			for len(w.queue) > 0 {
				w.write(<-w.queue)
			}
			if !w.store.isInPlace() {
				w.putBack(time.Now())
			}
			return
		}
	}
}

func (w *Writer) write(first queued) {
	w.nextTrim = time.Time{}
	var batch []evidence.Change
	for next := first; ; next = <-w.queue {
		if next.flushed != nil {
			defer close(next.flushed)
		} else {
			batch = append(batch, next.Change)
		}
		if len(w.queue) == 0 || len(batch) == maxBatch {
			break
		}
	}
	if len(batch) == 0 {
		return
	}
	err := w.attempt(batch)
	for tries := 1; err != nil && (lacksRoom(err) || tries < maxTries) && w.pause(); tries++ {
		w.maintain(time.Now())
		err = w.attempt(batch)
	}
	if err != nil {
		w.lost.Add(int64(len(batch)))
		slog.Error("gave up on records", "count", len(batch), "error", err)
	}
	for _, change := range batch {
		w.queued.Add(-evidenceBytes(change))
	}
}

func (w *Writer) pause() bool {
	select {
	case <-time.After(tick):
		return true
	case <-w.closing:
		return false
	}
}

func (w *Writer) attempt(batch []evidence.Change) error {
	err := w.store.Save(batch...)
	if w.replaceIfDamaged(err) {
		err = w.store.Save(batch...)
	}
	w.noteLastEvent()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.health.Error = ""; err != nil {
		w.health.Error = err.Error()
	} else {
		w.announce()
	}
	return err
}

func (w *Writer) announce() {
	close(w.changed)
	w.changed = make(chan struct{})
}
