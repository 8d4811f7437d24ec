package decoy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"kipper/controller/config"
	"kipper/controller/container"
	"kipper/controller/criu"
	"kipper/controller/network"
	"kipper/controller/privsep"
	"kipper/controller/standin"
	"kipper/controller/worker"
)

const (
	checkInterval = time.Second
	maxBackoff    = 30 * time.Second
)

// Shared is what the pools of all servers have in common.
type Shared struct {
	Config        *config.Config
	Slots         *container.Block
	CRIU          *criu.Program
	StandInHelper *privsep.Helper
}

// Pool keeps one server's decoys warm.
type Pool struct {
	Shared
	server    *worker.Server
	dir       string
	standIns  *standin.Set
	addresses []netip.Prefix
	wake      chan struct{}

	building   sync.Mutex // held while a layer of libraries is made; guards the two below
	generation int
	newest     time.Time

	mutex     sync.Mutex // guards the rest
	libraries *libraries
	warm      []*Decoy
	inUse     int
	lastError error
}

// NewPool builds the layers of a site's decoys. Run then starts them.
func NewPool(shared Shared, site Site) (_ *Pool, err error) {
	pool := &Pool{
		Shared: shared, server: site.Server, wake: make(chan struct{}, 1),
		dir: filepath.Join(shared.Config.StateDir, "layers", site.Server.Name),
	}
	if _, err := os.Stat(filepath.Join(shared.Config.Decoys.BaseImage, "etc", "passwd")); err != nil {
		return nil, fmt.Errorf("decoys.base_image is not a root file system: %w\nhint: `make` builds one", err)
	}
	if pool.standIns, err = standin.NewSet(site.Server.Backends, ReadPage); err != nil {
		return nil, err
	}
	pool.addresses = append(network.HostAddresses(), pool.standIns.ProgramAddresses()...)
	if err := errors.Join(os.RemoveAll(pool.dir), os.MkdirAll(pool.dir, 0o700)); err != nil {
		return nil, err
	}
	if err := site.Build(pool.siteDir(), shared.Config.Decoys.BaseImage); err != nil {
		return nil, err
	}
	pool.libraries, err = pool.buildLibraries(nil)
	return pool, err
}

func (p *Pool) siteDir() string { return filepath.Join(p.dir, "site") }

func (p *Pool) buildLibraries(files worker.Files) (*libraries, error) {
	p.generation++
	dir := filepath.Join(p.dir, fmt.Sprint("libraries-", p.generation))
	return buildLibraries(dir, []string{p.siteDir(), p.Config.Decoys.BaseImage}, files)
}

// Expect has later decoys built with a worker's mapped files, if it is the newest worker.
func (p *Pool) Expect(files worker.Files, workerStarted time.Time) error {
	p.building.Lock()
	defer p.building.Unlock()
	if workerStarted.Before(p.newest) || len(p.libraries.lacks(files)) == 0 {
		return nil
	}
	layer, err := p.buildLibraries(files)
	if err != nil {
		return fmt.Errorf("copying the server's libraries: %w", err)
	}
	p.mutex.Lock()
	previous := p.libraries
	p.libraries, p.newest = layer, workerStarted
	p.mutex.Unlock()
	previous.release()
	p.Refill()
	return nil
}

// Take returns a warm decoy, or nil at once. Pass it to PutBack or Destroy.
func (p *Pool) Take() *Decoy {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	// The newest is the likeliest to have the right libraries.
	for i, decoy := range slices.Backward(p.warm) {
		if decoy.Restorer.Ready() {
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
	p.warm = append(p.warm, decoy)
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
	p.Slots.Free() <- decoy.Container.Slot
}

// Refill starts replacements now rather than at the next check. Starting a container takes CPU
// time, so call it after a hand-off and not during one.
func (p *Pool) Refill() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Status is a pool's health.
type Status struct {
	Server string `json:"server"`
	// Warm counts the decoys that have the newest worker's libraries.
	Warm  int    `json:"warm"`
	InUse int    `json:"in_use"`
	Error string `json:"error,omitempty"`
}

// Status reports on the pool.
func (p *Pool) Status() Status {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	status := Status{Server: p.server.Name, InUse: p.inUse}
	for _, decoy := range p.warm {
		if p.isCurrent(decoy) {
			status.Warm++
		}
	}
	if p.lastError != nil {
		status.Error = p.lastError.Error()
	}
	return status
}

func (p *Pool) isCurrent(decoy *Decoy) bool {
	return decoy.libraries == p.libraries && decoy.Restorer.Ready()
}

// takeOutdated removes one warm decoy that should be replaced.
func (p *Pool) takeOutdated() *Decoy {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for i, decoy := range p.warm {
		if !p.isCurrent(decoy) {
			p.warm = slices.Delete(p.warm, i, i+1)
			return decoy
		}
	}
	return nil
}

// Run keeps the pool full until ctx ends. Call Close once no decoy is in use.
func (p *Pool) Run(ctx context.Context) {
	for backoff := checkInterval; ctx.Err() == nil; {
		outdated := p.takeOutdated()
		if outdated != nil {
			p.discard(outdated)
		}
		var slots chan container.Slot
		if p.Status().Warm < p.Config.Decoys.Warm {
			slots = p.Slots.Free()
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
			sleep(ctx, backoff)
		case <-p.wake:
		case <-time.After(checkInterval):
		case <-ctx.Done():
		}
	}
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

func (p *Pool) add(slot container.Slot) error {
	p.mutex.Lock()
	layer := p.libraries
	layer.users.Add(1)
	p.mutex.Unlock()

	decoy, err := p.start(slot, layer)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.lastError = err; err != nil {
		slog.Error("cannot start a decoy", "server", p.server.Name, "error", err)
		p.Slots.Free() <- slot
		return err
	}
	p.warm = append(p.warm, decoy)
	return nil
}

// Close destroys the warm decoys and the layers.
func (p *Pool) Close() {
	var closing sync.WaitGroup
	for _, decoy := range p.warm {
		closing.Go(func() { p.discard(decoy) })
	}
	closing.Wait()
	os.RemoveAll(p.dir)
}
