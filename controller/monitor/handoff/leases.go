package handoff

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"kipper/controller/common/linux"
)

const (
	sweepInterval = 250 * time.Millisecond
	// A lease is safe from the pool for this long after a request, as the recorder may yet find an interaction in it.
	shortestIdle = time.Second
)

var (
	errLeaseOver = errors.New("the lease ended")
	errPoolShort = errors.New("the pool was short of decoys")
)

// leases are all decoys in use.
type leases struct {
	sync.Mutex
	all []*lease
}

// find is called with the lock held.
func (t *leases) find(name string) *lease {
	for _, each := range t.all {
		if each.name == name && each.ctx.Err() == nil {
			return each
		}
	}
	return nil
}

func (t *leases) remove(ended *lease) {
	t.Lock()
	defer t.Unlock()
	t.all = slices.DeleteFunc(t.all, func(each *lease) bool { return each == ended })
	if ended.name != "" && t.find(ended.name) == nil {
		os.Remove(filepath.Join(ended.Plan.LeasesDir, ended.name))
	}
}

// EndIdleLeases ends those whose time is up, and those whose places the pools need, until ctx ends.
func (s *Service) EndIdleLeases(ctx context.Context) {
	for s.Watcher != nil && s.Plan.Admission.Lend && linux.Sleep(ctx, sweepInterval) {
		s.sweep()
	}
}

func (s *Service) sweep() {
	s.leases.Lock()
	defer s.leases.Unlock()
	free, idle := s.Plan.Decoys.Max, []*lease{}
	for _, each := range s.leases.all {
		if rested := time.Since(each.idleSince); each.users == 0 && rested >= s.Plan.Decoys.Lease {
			each.end(errLeaseOver)
		} else if each.ctx.Err() == nil {
			if free--; each.users == 0 && rested >= shortestIdle {
				idle = append(idle, each)
			}
		}
	}
	slices.SortFunc(idle, func(a, b *lease) int { return a.idleSince.Compare(b.idleSince) })
	// Probes make way for full pools. An interaction does only for a server's last warm decoy.
	for _, each := range idle {
		if free < s.Plan.Decoys.Warm*len(s.Targets) && !each.visit.IsInteraction() {
			each.end(errPoolShort)
			free++
		}
	}
	for _, each := range idle {
		if free < len(s.Targets) && each.ctx.Err() == nil {
			each.end(errPoolShort)
			free++
		}
	}
}
