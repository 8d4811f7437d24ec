package incident

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	queueLength  = 8192
	maxBatch     = 512
	maxStored    = 200_000
	trimInterval = time.Minute
)

// Recorder writes incidents in the background, so that a slow disk never slows a hand-off.
type Recorder struct {
	store *Store
	queue chan Incident
	done  chan struct{}
	lost  atomic.Int64

	mutex  sync.Mutex
	alerts []Alert
}

// NewRecorder takes over the store.
func NewRecorder(store *Store) *Recorder {
	recorder := &Recorder{store: store, queue: make(chan Incident, queueLength), done: make(chan struct{})}
	go recorder.run()
	return recorder
}

// Record adds an incident, or updates the one with its ID.
func (r *Recorder) Record(incident Incident) {
	incident.Stages = slices.Clone(incident.Stages)
	select {
	case r.queue <- incident:
	default:
		r.lost.Add(1)
	}
}

// Alert is a failure of Kipper's own safety.
type Alert struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// Alert raises one.
func (r *Recorder) Alert(text string) {
	slog.Error("ALERT", "text", text)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.alerts = append(r.alerts[max(0, len(r.alerts)-9):], Alert{time.Now().UTC(), Printable([]byte(text))})
}

// Alerts returns the newest ten.
func (r *Recorder) Alerts() []Alert {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return append([]Alert{}, r.alerts...)
}

// Lost counts the records that the queue or the disk had no room for.
func (r *Recorder) Lost() int64 { return r.lost.Load() }

// Close writes what is queued. Record must not be called again.
func (r *Recorder) Close() {
	close(r.queue)
	<-r.done
	r.store.Close()
}

func (r *Recorder) run() {
	defer close(r.done)
	var trimmed time.Time
	for first := range r.queue {
		batch := []Incident{first}
		for len(r.queue) > 0 && len(batch) < maxBatch {
			batch = append(batch, <-r.queue)
		}
		if err := r.store.save(batch); err != nil {
			r.lost.Add(int64(len(batch)))
			slog.Error("cannot record incidents", "count", len(batch), "error", err)
		}
		if time.Since(trimmed) > trimInterval {
			trimmed = time.Now()
			if deleted, err := r.store.trim(maxStored); err != nil {
				slog.Error("cannot delete old incidents", "error", err)
			} else if deleted > 0 {
				slog.Warn("deleted old incidents", "count", deleted, "limit", maxStored)
			}
		}
	}
}
