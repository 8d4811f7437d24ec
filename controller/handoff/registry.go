package handoff

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/linux"
	"kipper/controller/screen"
	"kipper/controller/wire"
	"kipper/controller/worker"
	"kipper/redaction"
)

// Each baseline is a few megabytes. Workers beyond this many have theirs read at each hand-off.
const maxRegistered = 64

// registration is what all hand-offs of one worker share.
type registration struct {
	address  uint64
	process  *linux.Process
	users    atomic.Int32
	prepared atomic.Bool
	// unaccepted is valid once prepared is set.
	unaccepted []string

	once     sync.Once
	files    worker.Files
	baseline *screen.Baseline
	err      error
}

func (r *registration) release() {
	if r.users.Add(-1) > 0 {
		return
	}
	r.files.Close()
	if r.baseline != nil {
		r.baseline.Close()
	}
}

type registry struct {
	mutex sync.Mutex
	byPID map[int]*registration
}

// acquire returns the worker's entry, or a new one. A worker that runs its program again keeps
// its pid, but has its new baseline at another address.
func (r *registry) acquire(caller *worker.Worker, hello *wire.Hello) *registration {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	entry := r.byPID[caller.PID]
	if entry != nil && (entry.address != hello.GetAddress() || !entry.process.Alive()) {
		r.drop(entry)
		entry = nil
	}
	if entry == nil {
		entry = &registration{address: hello.GetAddress()}
		r.add(caller, entry)
	}
	entry.users.Add(1)
	return entry
}

func (r *registry) add(caller *worker.Worker, entry *registration) {
	if len(r.byPID) >= maxRegistered {
		return
	}
	var err error
	if entry.process, err = linux.OpenProcess(caller.PID); err != nil {
		return
	}
	if r.byPID == nil {
		r.byPID = map[int]*registration{}
	}
	r.byPID[caller.PID] = entry
	entry.users.Add(1)
	go func() {
		entry.process.Wait(time.Time{})
		r.forget(entry)
	}()
}

func (r *registry) drop(entry *registration) {
	if entry.process != nil && r.byPID[entry.process.PID] == entry {
		delete(r.byPID, entry.process.PID)
		entry.process.Close()
		entry.release()
	}
}

func (r *registry) forget(entry *registration) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.drop(entry)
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

// unacceptedModules spares the worker a look at its mappings, if it has been registered.
func (s *Service) unacceptedModules(caller Caller, hello *wire.Hello) ([]string, error) {
	s.registry.mutex.Lock()
	entry := s.registry.byPID[caller.worker.PID]
	known := entry != nil && entry.address == hello.GetAddress() && entry.prepared.Load()
	s.registry.mutex.Unlock()
	if known {
		return entry.unaccepted, nil
	}
	return caller.worker.UnacceptedModules(hello)
}

// register returns the worker's files and cleaned baseline. Release the result.
func (s *Service) register(ctx context.Context, caller Caller, hello *wire.Hello) (*registration, error) {
	if hello == nil {
		return nil, errors.New("the worker has no baseline")
	}
	entry := s.registry.acquire(caller.worker, hello)
	entry.once.Do(func() { entry.err = s.load(ctx, caller, hello, entry) })
	if entry.err != nil {
		s.registry.forget(entry)
		entry.release()
		return nil, entry.err
	}
	return entry, nil
}

func (s *Service) load(ctx context.Context, caller Caller, hello *wire.Hello, entry *registration) (err error) {
	if entry.unaccepted, err = caller.worker.UnacceptedModules(hello); err != nil {
		return err
	}
	raw, err := caller.worker.ReadBaseline(hello)
	if err != nil {
		return err
	}
	var found redaction.Secrets
	if entry.files, err = caller.worker.MappedFiles(raw.Manifest); err == nil {
		found, err = caller.target.Secrets.For(raw.Manifest)
	}
	if err != nil {
		raw.Pages.Close()
		return err
	}
	entry.baseline, err = s.Screen.Clean(ctx, raw, found)
	return err
}
