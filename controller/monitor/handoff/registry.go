package handoff

import (
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/worker"
)

// Each baseline is a few megabytes. Workers beyond this many have theirs read at each hand-off.
const maxRegistered = 64

// registration is what all hand-offs of one worker share. Its load runs in a goroutine of its own,
// which fills in the last five fields. Others read each only after the channel above it is closed.
type registration struct {
	target *Target
	worker *worker.Worker
	hello  *wire.Hello
	// sealed is about when the worker took its baseline.
	sealed time.Time
	// retried is when the load was begun again, if an earlier one has failed.
	retried  time.Time
	users    atomic.Int32
	prepared atomic.Bool

	checked    chan struct{}
	unaccepted []string
	checkFault *hindrance

	loaded    chan struct{}
	files     worker.Files
	baseline  *redact.Baseline
	loadFault *hindrance
}

// newRegistration has one user, the caller.
func newRegistration(target *Target, of *worker.Worker, hello *wire.Hello, sealed time.Time) (*registration, error) {
	own, err := of.Reopen()
	if err != nil {
		return nil, err
	}
	entry := &registration{target: target, worker: own, hello: hello, sealed: sealed, checked: make(chan struct{}), loaded: make(chan struct{})}
	return entry.use(), nil
}

func (r *registration) use() *registration {
	r.users.Add(1)
	return r
}

func (r *registration) release() {
	if r.users.Add(-1) > 0 {
		return
	}
	r.worker.Close()
	r.files.Close()
	r.baseline.Close()
}

func isClosed(done chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// failure is why the load has failed, if it has by now.
func (r *registration) failure() *hindrance {
	switch {
	case isClosed(r.loaded):
		return r.loadFault
	case isClosed(r.checked):
		return r.checkFault
	}
	return nil
}

// registry holds a use of each entry until its worker ends. Release what its methods return.
type registry struct {
	mutex sync.Mutex
	byPID map[int]*registration
}

// current is the entry for that Hello. A worker that runs its program again keeps its pid, but has
// its new baseline at another address.
func (r *registry) current(pid int, hello *wire.Hello) *registration {
	entry := r.byPID[pid]
	if entry == nil || entry.hello.GetAddress() != hello.GetAddress() || entry.hello.GetFailure() != hello.GetFailure() || !entry.worker.Alive() {
		return nil
	}
	return entry.use()
}

// find returns the worker's entry, or nil.
func (r *registry) find(pid int, hello *wire.Hello) *registration {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.current(pid, hello)
}

// acquire returns the worker's entry, or a new one that the caller must have loaded.
func (r *registry) acquire(target *Target, of *worker.Worker, hello *wire.Hello, sealed time.Time) (entry *registration, isNew bool, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if entry = r.current(of.PID, hello); entry != nil {
		return entry, false, nil
	}
	if entry, err = newRegistration(target, of, hello, sealed); err != nil {
		return nil, false, err
	}
	r.drop(r.byPID[of.PID])
	r.add(entry)
	return entry, true, nil
}

func (r *registry) add(entry *registration) {
	if len(r.byPID) >= maxRegistered {
		return
	}
	if r.byPID == nil {
		r.byPID = map[int]*registration{}
	}
	r.byPID[entry.worker.PID] = entry.use()
	go func() {
		entry.worker.Wait(time.Time{})
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.drop(entry)
	}()
}

// drop reports whether the entry was there.
func (r *registry) drop(entry *registration) bool {
	if entry == nil || r.byPID[entry.worker.PID] != entry {
		return false
	}
	delete(r.byPID, entry.worker.PID)
	entry.release()
	return true
}

func (r *registry) replace(old, next *registration) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.drop(old) {
		r.add(next)
	}
}

// lacks reports whether the process has no entry, and could be given one.
func (r *registry) lacks(pid int) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.byPID[pid] == nil && len(r.byPID) < maxRegistered
}

// of lists the entries of one server's workers. Call done to release them all.
func (r *registry) of(target *Target) (entries []*registration, done func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, entry := range r.byPID {
		if entry.target == target {
			entries = append(entries, entry.use())
		}
	}
	return entries, func() {
		for _, entry := range entries {
			entry.release()
		}
	}
}

func (r *registry) close() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, entry := range r.byPID {
		r.drop(entry)
	}
}

// Workers counts the workers for which all is prepared.
func (s *Service) Workers() (count int) {
	s.registry.mutex.Lock()
	defer s.registry.mutex.Unlock()
	for _, entry := range s.registry.byPID {
		if entry.prepared.Load() {
			count++
		}
	}
	return count
}
