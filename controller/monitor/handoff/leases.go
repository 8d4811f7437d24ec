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
	// For this long after a request, the recorder may yet find an interaction in it.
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
	// scans are by the name that their source's lease has, or would have.
	scans map[string]scan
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

// settle lets later attempts find the lease open. Its incident takes the place of any scan's.
func (t *leases) settle(opened *lease) {
	t.Lock()
	defer t.Unlock()
	delete(t.scans, leaseName(opened.target.Server.Name, opened.source))
	close(opened.settled)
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
		if each.users == 0 && time.Since(each.idleSince) >= s.Plan.Decoys.Lease {
			each.end(errLeaseOver)
		} else if each.ctx.Err() == nil {
			if free--; each.users == 0 {
				idle = append(idle, each)
			}
		}
	}
	slices.SortFunc(idle, func(a, b *lease) int { return a.idleSince.Compare(b.idleSince) })
	makeWay := func(wanted int, mayGo func(*lease) bool) {
		for _, each := range idle {
			if free < wanted && each.ctx.Err() == nil && mayGo(each) {
				each.end(errPoolShort)
				free++
			}
		}
	}
	// Probes make way for full pools. Others do only for each server's last warm decoy, and interactions last of all.
	isProbe := func(each *lease) bool { return !each.visit.IsInteraction() }
	makeWay(s.Plan.Decoys.Warm*len(s.Targets), func(each *lease) bool { return time.Since(each.idleSince) >= shortestIdle && isProbe(each) })
	makeWay(len(s.Targets), isProbe)
	makeWay(len(s.Targets), func(*lease) bool { return true })
}
