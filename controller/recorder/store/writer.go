package store

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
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

// Alert is a failure of Kipper's own safety.
type Alert struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// Health is how recording has gone since the controller started.
type Health struct {
	// Deleted counts incidents, and LostEvents the evidence that incidents lack.
	Deleted    int64 `json:"deleted"`
	LostEvents int64 `json:"lost_events"`
	// Error is why the store cannot be written just now.
	Error string `json:"error,omitempty"`
}

// Writer writes to the store in the background, so that a slow disk never slows a hand-off.
type Writer struct {
	store   *Store
	quota   Quota
	queue   chan evidence.Change
	queued  atomic.Int64
	lost    atomic.Int64
	closing chan struct{}
	done    chan struct{}
	upkeep

	mutex     sync.Mutex // guards the rest
	health    Health
	alerts    []Alert
	changed   chan struct{}
	displaced error
}

// NewWriter becomes the store's one writer of incidents. It first closes those that an earlier
// controller left open.
func NewWriter(store *Store, quota Quota) (*Writer, error) {
	interrupted, err := store.interrupted()
	if err != nil {
		return nil, err
	}
	alerts, err := store.lastAlerts()
	if err != nil {
		return nil, err
	}
	writer := &Writer{
		store: store, quota: quota, queue: make(chan evidence.Change, queueLength),
		closing: make(chan struct{}), done: make(chan struct{}), changed: make(chan struct{}),
	}
	for _, event := range slices.Backward(alerts) {
		writer.alerts = append(writer.alerts, Alert{event.Time, event.Text})
	}
	if store.Save(interrupted...) != nil {
		for _, change := range interrupted {
			writer.Add(change)
		}
	}
	go writer.run()
	return writer, nil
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
		case w.queue <- change:
			return true
		default:
		}
	}
	w.queued.Add(-bytes)
	w.lost.Add(1)
	return false
}

// AddIfRoomy leaves half of the queue free, so that a flood cannot crowd out what matters more.
func (w *Writer) AddIfRoomy(change evidence.Change) {
	if len(w.queue) < queueLength/2 {
		w.Add(change)
	} else {
		w.lost.Add(1)
	}
}

// Alert raises an alert that belongs to no incident.
func (w *Writer) Alert(text string) {
	alert := Alert{time.Now().UTC(), incident.Inert(text)}
	slog.Error("ALERT", "text", alert.Text)
	w.Add(evidence.Change{Events: []evidence.Event{{Time: alert.Time, Kind: evidence.KindAlert, Severity: incident.Safety, Text: alert.Text}}})
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.alerts = append(w.alerts[max(0, len(w.alerts)+1-maxAlerts):], alert)
}

// Alerts returns the newest ten of the last day.
func (w *Writer) Alerts() []Alert {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.DeleteFunc(append([]Alert{}, w.alerts...), func(alert Alert) bool { return time.Since(alert.Time) > alertsShown })
}

// Lost counts the changes that the queue or the disk had no room for.
func (w *Writer) Lost() int64 { return w.lost.Load() }

// CountLostEvents adds to Health.LostEvents.
func (w *Writer) CountLostEvents(count int64) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.health.LostEvents += count
}

// Health reports on the recording.
func (w *Writer) Health() Health {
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

func (w *Writer) write(first evidence.Change) {
	w.nextTrim = time.Time{}
	batch := []evidence.Change{first}
	for len(w.queue) > 0 && len(batch) < maxBatch {
		batch = append(batch, <-w.queue)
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
