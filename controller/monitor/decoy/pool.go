package decoy

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/criu"
	"kipper/controller/monitor/prepare"
	"kipper/controller/monitor/worker"
)

const (
	checkInterval = time.Second
	maxBackoff    = 30 * time.Second
	// A build that keeps failing gets about a twentieth of a processor.
	restPerFailedBuild = 20
)

// Shared is what the pools of all servers have in common.
type Shared struct {
	Plan *plan.Plan
	// Slots are those that are not in use. Whoever receives one owns it, and sends it back.
	Slots       chan plan.Slot
	CRIU        *criu.Program
	FakeNetwork *child.Child
	Watch       func(*Decoy, *plan.Server) (Watch, error)
}

// Pool keeps one server's decoys warm.
type Pool struct {
	Shared
	server           *worker.Server
	prepare          *prepare.Server
	dir, archivesDir string
	wake             chan struct{}

	building   sync.Mutex // held while a layer is made; guards generation
	generation int
	priming    sync.Mutex // held while the template is restored
	// These two are the newest baseline's. Any of the three locks will do to read them.
	expected calls.MappedFiles
	template *Template

	mutex     sync.Mutex // guards the rest
	libraries *layer
	warm      []*Decoy
	inUse     int
	// broken is why Mend fails, and lastError why the last failedStarts decoys did not start.
	broken, lastError error
	failedStarts      int
}

// NewPool makes an empty pool. Mend builds its layers, and Run then starts its decoys.
func NewPool(shared Shared, server *worker.Server, preparer *prepare.Server) *Pool {
	pool := &Pool{Shared: shared, server: server, prepare: preparer, wake: make(chan struct{}, 1)}
	pool.dir, pool.archivesDir = Folders(shared.Plan.StateDir, server.Name)
	return pool
}

// Folders are where a server's pool has its layers, and what its visitors have left.
func Folders(stateDir, server string) (layers, archives string) {
	return filepath.Join(stateDir, "layers", server), filepath.Join(stateDir, "remembered", server)
}

// Take returns a warm decoy, or nil at once. Pass it to PutBack or Destroy.
func (p *Pool) Take() *Decoy {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	// The newest is the likeliest to have the right libraries.
	for i, decoy := range slices.Backward(p.warm) {
		if decoy.isWhole() {
			p.warm = slices.Delete(p.warm, i, i+1)
			p.inUse++
			return decoy
		}
	}
	return nil
}

// PutBack returns a decoy that nothing was done to.
func (p *Pool) PutBack(decoy *Decoy) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.isCurrent(decoy) {
		p.warm = append(p.warm, decoy)
	} else {
		p.warm = slices.Insert(p.warm, 0, decoy)
	}
	p.inUse--
}

// Destroy ends a decoy that was taken.
func (p *Pool) Destroy(decoy *Decoy) {
	p.discard(decoy)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.inUse--
}

func (p *Pool) discard(decoy *Decoy) {
	decoy.close()
	p.Slots <- decoy.Container.Slot
}

// Refill starts replacements now rather than at the next check. Starting a container takes CPU
// time, so call it after a hand-off and not during one.
func (p *Pool) Refill() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Status reports on the pool.
func (p *Pool) Status() calls.Pool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	status := calls.Pool{Server: p.server.Name, InUse: p.inUse}
	if p.libraries != nil {
		status.Snapshot = p.libraries.below.built.Snapshot
	}
	for _, decoy := range p.warm {
		if p.isCurrent(decoy) {
			status.Warm++
		}
	}
	if err := cmp.Or(p.broken, p.lastError); err != nil {
		status.Error = err.Error()
	}
	return status
}

func (p *Pool) isCurrent(decoy *Decoy) bool {
	return decoy.libraries == p.libraries && decoy.builtFor == p.template && decoy.isWhole()
}

// takeOutdated removes one warm decoy that has been replaced. Until then an outdated decoy still
// serves, unless it is broken or its replacement needs its slot.
func (p *Pool) takeOutdated() *Decoy {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	replaceable := len(p.warm) > p.Plan.Decoys.Warm || len(p.Slots) == 0
	for i, decoy := range p.warm {
		if !decoy.isWhole() || (replaceable && !p.isCurrent(decoy)) {
			p.warm = slices.Delete(p.warm, i, i+1)
			return decoy
		}
	}
	return nil
}

// Run keeps the pool full until ctx ends. Call Close once no decoy is in use.
func (p *Pool) Run(ctx context.Context) {
	for backoff := checkInterval; ctx.Err() == nil; {
		if began := time.Now(); p.Mend(ctx) != nil {
			select {
			case <-time.After(max(checkInterval, restPerFailedBuild*time.Since(began))):
			case <-p.wake:
			case <-ctx.Done():
			}
			continue
		}
		outdated := p.takeOutdated()
		if outdated != nil {
			p.discard(outdated)
		}
		var slots chan plan.Slot
		if p.Status().Warm < p.Plan.Decoys.Warm {
			slots = p.Slots
		} else if outdated != nil {
			continue
		}
		select {
		case slot := <-slots:
			if p.add(slot) == nil {
				backoff = checkInterval
				continue
			}
			backoff = min(2*backoff, maxBackoff)
			linux.Sleep(ctx, backoff)
		case <-p.wake:
		case <-time.After(checkInterval):
		case <-ctx.Done():
		}
	}
}

// WarmOne starts a decoy now, if it can. Call it only before Run.
func (p *Pool) WarmOne() {
	if p.Broken() == nil && len(p.Slots) > 0 {
		_ = p.add(<-p.Slots)
	}
}

func (p *Pool) add(slot plan.Slot) error {
	p.mutex.Lock()
	layer := p.libraries.use()
	p.mutex.Unlock()

	decoy, err := p.start(slot, layer)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.lastError = err; err != nil {
		slog.Error("cannot start a decoy", "server", p.server.Name, "error", err)
		p.failedStarts++
		p.Slots <- slot
		return err
	}
	p.failedStarts = 0
	p.warm = append(p.warm, decoy)
	return nil
}

func (p *Pool) discardWarm() {
	p.mutex.Lock()
	warm := p.warm
	p.warm = nil
	p.mutex.Unlock()
	var closing sync.WaitGroup
	for _, decoy := range warm {
		closing.Go(func() { p.discard(decoy) })
	}
	closing.Wait()
}

// Close destroys the warm decoys and the layers.
func (p *Pool) Close() {
	p.discardWarm()
	os.RemoveAll(p.dir)
}
