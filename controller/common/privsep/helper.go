// Package privsep runs work on hostile bytes in a copy of kipper that has no privileges: a uid
// that nothing else has, no capabilities, no network and an empty root. It can touch only the
// descriptors that a call hands it.
package privsep

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// A process that leaves a ping unanswered for this many intervals is stuck. Intervals are counted
// one by one, so that a pause of the whole machine counts as one.
const stuckAfterIntervals = 10

// pingInterval is a variable for the tests.
var pingInterval = time.Second

var pingMethod = Declare("ping", func(Call, struct{}) (struct{}, error) { return struct{}{}, nil })

// Helper is one role's process. It is replaced if it ends, is stuck, or misses a call's deadline.
type Helper struct {
	role string
	// UID owns what the helper must write.
	UID     int
	closing chan struct{}

	mutex sync.Mutex
	// current takes new calls. The others in calls are retired, and end with their last call.
	current *process
	// calls counts each process's calls that wait for a result. It is nil after Close.
	calls map[*process]int
}

// Start starts a helper. The role only labels it in process listings.
func Start(role string, uid int) (*Helper, error) {
	helper := &Helper{role: role, UID: uid, closing: make(chan struct{}), calls: map[*process]int{}}
	if _, err := helper.acquire(0); err != nil {
		return nil, err
	}
	go helper.watch(pingInterval)
	return helper, nil
}

// acquire returns the current process, and adds to the count of its calls.
func (h *Helper) acquire(calls int) (_ *process, err error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.calls == nil {
		return nil, fmt.Errorf("the %s helper has been closed", h.role)
	}
	if h.current == nil {
		if h.current, err = startProcess(h.role, h.UID); err != nil {
			return nil, fmt.Errorf("starting the %s helper: %w", h.role, err)
		}
	}
	h.calls[h.current] += calls
	return h.current, nil
}

// release undoes acquire. A process that has failed gets no new call, but may finish its others.
func (h *Helper) release(used *process, calls int, failed bool) {
	h.mutex.Lock()
	if failed && h.current == used {
		h.current = nil
	}
	_, running := h.calls[used]
	if running {
		h.calls[used] -= calls
	}
	finished := running && used != h.current && h.calls[used] == 0
	if finished {
		delete(h.calls, used)
	}
	h.mutex.Unlock()
	if finished {
		used.end()
	}
}

// watch replaces a process that has ended or is stuck, even if nobody calls it. Those who wait for
// it without a deadline then see it hang up.
func (h *Helper) watch(interval time.Duration) {
	for {
		select {
		case <-time.After(interval):
		case <-h.closing:
			return
		}
		// If none starts, the next call reports why.
		if watched, err := h.acquire(0); err == nil && !h.answersPing(watched, interval) {
			h.release(watched, 0, true)
			watched.end()
		}
	}
}

func (h *Helper) answersPing(watched *process, interval time.Duration) bool {
	answered := make(chan bool, 1)
	go func() {
		conn, err := watched.send(pingMethod.name, nil)
		if err == nil {
			_, err = pingMethod.converse(context.Background(), conn, struct{}{})
		}
		answered <- err == nil
	}()
	for range stuckAfterIntervals {
		select {
		case alive := <-answered:
			return alive
		case <-time.After(interval):
		}
	}
	slog.Error("a helper is stuck, and is started again", "role", h.role)
	return false
}

// Close ends the helper's processes, whatever they are doing.
func (h *Helper) Close() {
	h.mutex.Lock()
	running := h.calls
	h.calls, h.current = nil, nil
	h.mutex.Unlock()
	if running != nil {
		close(h.closing)
	}
	for each := range running {
		each.end()
	}
}
