// Package record passes attempts and alerts to the recorder, and counts those that it could not
// take. Nobody who tells it of one waits for the recorder or the disk.
package record

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/problem"
	"kipper/controller/monitor/child"
)

const (
	queueLength = 8192
	maxBatch    = 512
	// What a recorder took with it is offered to the next. No more, in case it is what ends them.
	maxTries      = 3
	retryPause    = 200 * time.Millisecond
	reportTimeout = 2 * time.Second
	stopTimeout   = 5 * time.Second
)

// Recorder is the monitor's side of the recorder.
type Recorder struct {
	*child.Child
	queue chan calls.Attempt
	// ctx ends when Close has waited long enough. sending has the goroutines that use it.
	ctx     context.Context
	giveUp  context.CancelFunc
	sending sync.WaitGroup
	lost    atomic.Int64

	mutex sync.Mutex // guards the rest
	// last is the newest answer to Report.
	last   calls.Recording
	closed bool
}

// New takes over a child that has not been started.
func New(process *child.Child) *Recorder {
	recorder := &Recorder{Child: process, queue: make(chan calls.Attempt, queueLength)}
	recorder.ctx, recorder.giveUp = context.WithCancel(context.Background())
	recorder.sending.Go(recorder.sendAttempts)
	return recorder
}

// Add queues an attempt.
func (r *Recorder) Add(attempt calls.Attempt) {
	attempt.Stages = slices.Clone(attempt.Stages)
	select {
	case r.queue <- attempt:
	default:
		r.lost.Add(1)
	}
}

// AddIfRoomy leaves half of the queue free, so that a flood cannot crowd out what matters more.
func (r *Recorder) AddIfRoomy(attempt calls.Attempt) {
	if len(r.queue) < queueLength/2 {
		r.Add(attempt)
	} else {
		r.lost.Add(1)
	}
}

func (r *Recorder) sendAttempts() {
	for first := range r.queue {
		batch := []calls.Attempt{first}
		for len(r.queue) > 0 && len(batch) < maxBatch {
			batch = append(batch, <-r.queue)
		}
		r.Deliver(r.ctx, len(batch), func(again bool) error {
			_, err := calls.RecordAttempts.Call(r.ctx, r, calls.Attempts{Incidents: batch, Again: again})
			return err
		})
	}
}

// Deliver calls send until a recorder has answered. If none does, it counts that many records as lost.
func (r *Recorder) Deliver(ctx context.Context, records int, send func(again bool) error) {
	err := send(false)
	for tries := 1; err != nil && tries < maxTries && linux.Sleep(ctx, retryPause); tries++ {
		err = send(true)
	}
	if err != nil {
		r.lost.Add(int64(records))
		slog.Error("gave up on records", "count", records, "error", err)
	}
}

// Alert reports a failure of Kipper's own safety.
func (r *Recorder) Alert(text string) {
	alert := calls.Alert{Time: time.Now().UTC(), Text: incident.Inert(text)}
	slog.Error("ALERT", "text", alert.Text)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.closed {
		r.sending.Go(func() {
			r.Deliver(r.ctx, 1, func(bool) error {
				_, err := calls.RecordAlert.Call(r.ctx, r, alert)
				return err
			})
		})
	}
}

// Report asks the recorder how it is. It raises an alert if another than the last one answers.
func (r *Recorder) Report(ctx context.Context, problems problem.BySource) (calls.Recording, error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	report, err := calls.Report.Call(ctx, r, problems)
	if err == nil && r.note(report) {
		r.Alert("the recorder died or hung, and has been started again")
	}
	return report, err
}

func (r *Recorder) note(report calls.Recording) (isNew bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if isNew = report.Run > r.last.Run; isNew {
		r.lost.Add(r.last.Lost)
	}
	if report.Run >= r.last.Run {
		r.last = report
	}
	return isNew
}

// Lost counts the records that could not be stored since the controller started.
func (r *Recorder) Lost() int64 {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.lost.Load() + r.last.Lost
}

// Close gives the recorder some seconds to store what is queued. Nothing may be added any more.
func (r *Recorder) Close() {
	r.mutex.Lock()
	r.closed = true
	r.mutex.Unlock()
	close(r.queue)
	defer time.AfterFunc(stopTimeout, r.giveUp).Stop()
	defer time.AfterFunc(3*stopTimeout, r.Child.Close).Stop()
	r.sending.Wait()
	_, _ = calls.Stop.Call(context.Background(), r, ipc.None{})
	r.Child.Close()
}
