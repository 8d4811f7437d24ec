package handoff

// This file keeps up with the servers between attempts: it finds the workers whose Hello was not
// heard, and tries again what has failed.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"kipper/controller/common/linux"
)

const (
	watchInterval = time.Second
	// Workers that a start has not reached by then are found while attempts are answered.
	maxPreparation = 5 * time.Second
	// A load that keeps failing gets about a twentieth of a processor.
	restPerFailedLoad = 20
)

// Prepare reads each server's workers and gives it a decoy that fits them. Done later, that work
// would make the first verdicts after a start too slow. Call it before any pool runs.
func (s *Service) Prepare(ctx context.Context) {
	for _, target := range s.Targets {
		if target.Pool == nil {
			continue
		}
		if target.Pool.Broken() == nil {
			// Building the decoys' files has read the server's secrets.
			target.lastPass.Store(new(time.Now()))
		}
		s.findWorkers(ctx, target, maxPreparation)
		s.loading.Wait()
		target.Pool.WarmOne()
		s.review(target)
	}
}

// Watch looks after a server that has a pool, until ctx ends.
func (s *Service) Watch(ctx context.Context, target *Target) {
	var restUntil time.Time
	for ctx.Err() == nil {
		s.findWorkers(ctx, target, watchInterval)
		if time.Now().After(restUntil) {
			restUntil = time.Now().Add(restPerFailedLoad * s.retry(ctx, target))
		}
		s.review(target)
		linux.Sleep(ctx, watchInterval)
	}
}

// findWorkers welcomes them, newest first, and begins with no more once patience has run out.
func (s *Service) findWorkers(ctx context.Context, target *Target, patience time.Duration) {
	// An audit's copy of the server starts after its controller. Until then the pid file is production's.
	if s.Options.Inspect != nil {
		return
	}
	deadline := time.Now().Add(patience)
	for _, pid := range target.Server.Processes() {
		if ctx.Err() == nil && time.Now().Before(deadline) && s.registry.lacks(pid, nil) {
			s.welcomeUnheard(ctx, target, pid)
		}
	}
}

// welcomeUnheard passes over a process that is no worker, such as a master or a helper.
func (s *Service) welcomeUnheard(ctx context.Context, target *Target, pid int) {
	found, err := target.Server.Open(pid)
	if err != nil {
		return
	}
	defer found.Close()
	if hello, err := found.PostedHello(); err == nil && s.registry.lacks(pid, hello) {
		s.welcome(ctx, target, found, hello, found.Started)
	}
}

// retry loads again the generations that have failed, by turns, until one fails again. It returns how
// long that one took.
func (s *Service) retry(ctx context.Context, target *Target) time.Duration {
	generations, done := s.registry.of(target)
	defer done()
	slices.SortFunc(generations, func(a, b *generation) int { return a.retried.Compare(b.retried) })
	for _, g := range generations {
		if began := time.Now(); isClosed(g.loaded) && g.mayBeMended() && !s.loadAgain(ctx, g) {
			return time.Since(began)
		}
	}
	return 0
}

func (g *generation) mayBeMended() bool {
	failure := cmp.Or(g.loadFault, g.templateFault)
	return failure != nil && !failure.final
}

// loadAgain reports whether the generation is rid of its failure. The old one serves or refuses until then.
func (s *Service) loadAgain(ctx context.Context, failed *generation) bool {
	next := newGeneration(failed.target, failed.hello, failed.sealed)
	defer next.release()
	next.retried = time.Now()
	s.load(ctx, next, s.registry.anyWorkerOf(failed))
	if ctx.Err() == nil && (next.loadFault == nil || failed.loadFault != nil) {
		s.registry.replace(failed, next)
	}
	return next.loadFault == nil && next.templateFault == nil
}
