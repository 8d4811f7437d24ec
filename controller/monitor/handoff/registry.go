package handoff

import (
	"slices"
	"sync"
	"time"

	"kipper/controller/common/wire"
	"kipper/controller/monitor/worker"
)

// Workers beyond this many are looked up at each hand-off. One that shares its baseline with no other takes
// a few megabytes, and beyond the second limit has it read at each hand-off.
const maxWorkers, maxWorkersAlone = 4096, 64

// member is a worker that is known to run, with the generation that it holds a use of.
type member struct {
	*worker.Worker
	generation *generation
}

// registry knows each worker until it ends. Release the generations that its methods return.
type registry struct {
	mutex sync.Mutex
	byPID map[int]*member
}

// lookUp prefers a worker's own entry. One that runs its program again keeps its pid, but has another baseline.
func (r *registry) lookUp(target *Target, pid int, hello *wire.Hello) *generation {
	if own := r.byPID[pid]; own != nil && own.generation.isThatOf(hello) && own.Alive() {
		return own.generation.use()
	}
	for _, other := range r.byPID {
		if known := other.generation; hello.GetBaseline() != 0 && known.target == target && known.isThatOf(hello) {
			return known.use()
		}
	}
	return target.newestIfThatOf(hello)
}

// find returns the worker's generation, or nil.
func (r *registry) find(target *Target, pid int, hello *wire.Hello) *generation {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.lookUp(target, pid, hello)
}

// acquire returns the worker's generation, or a new one that the caller must have loaded.
func (r *registry) acquire(target *Target, of *worker.Worker, hello *wire.Hello, sealed time.Time) (known *generation, isNew bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if known = r.lookUp(target, of.PID, hello); known == nil {
		// lighttpd keeps its process over a reload, so that one's start says nothing of its new baseline.
		if own := r.byPID[of.PID]; own != nil && own.Alive() {
			sealed = time.Now()
		}
		known, isNew = newGeneration(target, hello, sealed), true
	}
	if own := r.byPID[of.PID]; own == nil || own.generation != known || !own.Alive() {
		r.drop(own)
		r.add(of, known)
	}
	return known, isNew
}

func (r *registry) hasRoom(hello *wire.Hello) bool {
	return len(r.byPID) < maxWorkersAlone || (sharesBaseline(hello) && len(r.byPID) < maxWorkers)
}

func (r *registry) add(of *worker.Worker, known *generation) {
	if !r.hasRoom(known.hello) {
		return
	}
	own, err := of.Reopen()
	if err != nil {
		return
	}
	if r.byPID == nil {
		r.byPID = map[int]*member{}
	}
	added := &member{own, known.use()}
	r.byPID[own.PID] = added
	go func() {
		added.Wait(time.Time{})
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.drop(added)
	}()
}

func (r *registry) drop(known *member) {
	if known != nil && r.byPID[known.PID] == known {
		delete(r.byPID, known.PID)
		known.Close()
		known.generation.release()
	}
}

// anyWorkerOf returns one that still runs, to be closed, or nil.
func (r *registry) anyWorkerOf(known *generation) (opened *worker.Worker) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, each := range r.byPID {
		if opened == nil && each.generation == known {
			opened, _ = each.Reopen()
		}
	}
	return opened
}

func (r *registry) replace(old, next *generation) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, each := range r.byPID {
		if each.generation == old {
			each.generation = next.use()
			old.release()
		}
	}
}

// lacks reports whether the process is not known, and could be if it has said that Hello.
func (r *registry) lacks(pid int, hello *wire.Hello) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.byPID[pid] == nil && (hello == nil || r.hasRoom(hello))
}

// of lists the generations of one server's workers. Call done to release them all.
func (r *registry) of(target *Target) (all []*generation, done func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, each := range r.byPID {
		if each.generation.target == target && !slices.Contains(all, each.generation) {
			all = append(all, each.generation.use())
		}
	}
	return all, func() {
		for _, each := range all {
			each.release()
		}
	}
}

func (r *registry) close() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, each := range r.byPID {
		r.drop(each)
	}
}

// Workers counts the workers for which all is prepared.
func (s *Service) Workers() (count int) {
	s.registry.mutex.Lock()
	defer s.registry.mutex.Unlock()
	for _, each := range s.registry.byPID {
		if each.generation.prepared.Load() {
			count++
		}
	}
	return count
}
