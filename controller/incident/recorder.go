package incident

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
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

// Recorder writes to the store in the background, so that a slow disk never slows a hand-off.
type Recorder struct {
	store   *Store
	quota   Quota
	queue   chan Change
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

// NewRecorder becomes the store's one writer of incidents. It first closes those that an earlier
// controller left open.
func NewRecorder(store *Store, quota Quota) (*Recorder, error) {
	interrupted, err := store.interrupted()
	if err != nil {
		return nil, err
	}
	alerts, err := store.lastAlerts()
	if err != nil {
		return nil, err
	}
	recorder := &Recorder{
		store: store, quota: quota, queue: make(chan Change, queueLength),
		closing: make(chan struct{}), done: make(chan struct{}), changed: make(chan struct{}),
	}
	for _, event := range slices.Backward(alerts) {
		recorder.alerts = append(recorder.alerts, Alert{event.Time, event.Text})
	}
	if store.Save(interrupted...) != nil {
		for _, change := range interrupted {
			recorder.Add(change)
		}
	}
	go recorder.run()
	return recorder, nil
}

// evidenceBytes is about what a change's evidence takes in memory.
func (c Change) evidenceBytes() (bytes int64) {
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
func (r *Recorder) Add(change Change) bool {
	if change.Incident != nil {
		// The copy shares no slice with the caller's.
		change.Incident = new(change.Incident.Rewrite(Inert))
		change.Incident.Stages = slices.Clone(change.Incident.Stages)
	}
	bytes := change.evidenceBytes()
	if before := r.queued.Add(bytes) - bytes; bytes <= smallBytes || before < maxQueuedBytes {
		select {
		case r.queue <- change:
			return true
		default:
		}
	}
	r.queued.Add(-bytes)
	r.lost.Add(1)
	return false
}

// AddIfRoomy leaves half of the queue free, so that a flood cannot crowd out what matters more.
func (r *Recorder) AddIfRoomy(change Change) {
	if len(r.queue) < queueLength/2 {
		r.Add(change)
	} else {
		r.lost.Add(1)
	}
}

// Alert raises an alert that belongs to no incident.
func (r *Recorder) Alert(text string) {
	alert := Alert{time.Now().UTC(), Inert(text)}
	slog.Error("ALERT", "text", alert.Text)
	r.Add(Change{Events: []Event{{Time: alert.Time, Kind: KindAlert, Severity: Safety, Text: alert.Text}}})
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.alerts = append(r.alerts[max(0, len(r.alerts)+1-maxAlerts):], alert)
}

// Alerts returns the newest ten of the last day.
func (r *Recorder) Alerts() []Alert {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.DeleteFunc(append([]Alert{}, r.alerts...), func(alert Alert) bool { return time.Since(alert.Time) > alertsShown })
}

// Lost counts the changes that the queue or the disk had no room for.
func (r *Recorder) Lost() int64 { return r.lost.Load() }

// CountLostEvents adds to Health.LostEvents.
func (r *Recorder) CountLostEvents(count int64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.health.LostEvents += count
}

// Health reports on the recording.
func (r *Recorder) Health() Health {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.health
}

// Changed returns a channel that is closed when more has been stored.
func (r *Recorder) Changed() <-chan struct{} {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.changed
}

// Close writes what is queued. What is added later is not stored.
func (r *Recorder) Close() {
	close(r.closing)
	<-r.done
}

func (r *Recorder) run() {
	defer close(r.done)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	r.noteLastEvent()
	for {
		select {
		case first := <-r.queue:
			r.write(first)
		case now := <-ticker.C:
			r.maintain(now)
		case <-r.closing:
			for len(r.queue) > 0 {
				r.write(<-r.queue)
			}
			if !r.store.isInPlace() {
				r.putBack(time.Now())
			}
			return
		}
	}
}

func (r *Recorder) write(first Change) {
	r.nextTrim = time.Time{}
	batch := []Change{first}
	for len(r.queue) > 0 && len(batch) < maxBatch {
		batch = append(batch, <-r.queue)
	}
	err := r.attempt(batch)
	for tries := 1; err != nil && (lacksRoom(err) || tries < maxTries) && r.pause(); tries++ {
		r.maintain(time.Now())
		err = r.attempt(batch)
	}
	if err != nil {
		r.lost.Add(int64(len(batch)))
		slog.Error("gave up on records", "count", len(batch), "error", err)
	}
	for _, change := range batch {
		r.queued.Add(-change.evidenceBytes())
	}
}

func (r *Recorder) pause() bool {
	select {
	case <-time.After(tick):
		return true
	case <-r.closing:
		return false
	}
}

func (r *Recorder) attempt(batch []Change) error {
	err := r.store.Save(batch...)
	if r.replaceIfDamaged(err) {
		err = r.store.Save(batch...)
	}
	r.noteLastEvent()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.health.Error = ""; err != nil {
		r.health.Error = err.Error()
	} else {
		r.announce()
	}
	return err
}

func (r *Recorder) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}
