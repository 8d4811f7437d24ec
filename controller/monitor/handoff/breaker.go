package handoff

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff/redact"
)

const (
	// This many failures in one stage, with no success between them, are taken to be lasting.
	failuresToTrip = 3
	firstPause     = 30 * time.Second
	maxPause       = 5 * time.Minute
)

// passingCauses are a client's own doing, or else have the alarm.
var passingCauses = []error{errClientGone, decoy.ErrConnectionFile, calls.ErrSomebodyElse, redact.ErrLeak}

// breaker stops admitting a server's attempts once its hand-offs keep failing for a cause that no
// check foresaw. After each pause it lets one attempt through, to see whether the cause has gone.
type breaker struct {
	mutex sync.Mutex
	streak
}

// streak is what has happened since the last success.
type streak struct {
	byStage map[string]int
	// culprit is the source of all the failures, if they had only one. Others are then still let
	// through, so that one client cannot switch the decoys off with a request that breaks a stage.
	culprit netip.Addr
	// cause is set once the breaker has tripped.
	cause     error
	pause     time.Duration
	nextTrial time.Time
}

// admits reports whether the attempt may go on, which can use up a trial.
func (b *breaker) admits(source netip.Addr) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.cause == nil || (b.culprit.IsValid() && b.culprit != source) {
		return true
	}
	if time.Now().Before(b.nextTrial) {
		return false
	}
	b.pause = min(2*b.pause, maxPause)
	b.nextTrial = time.Now().Add(b.pause)
	return true
}

func (b *breaker) failed(stage string, source netip.Addr, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.byStage == nil {
		b.byStage, b.culprit = map[string]int{}, source
	}
	if b.culprit != source {
		b.culprit = netip.Addr{}
	}
	if b.byStage[stage]++; b.byStage[stage] >= failuresToTrip && b.cause == nil {
		b.cause, b.pause, b.nextTrial = err, firstPause, time.Now().Add(firstPause)
	}
}

// reset reports whether the breaker had tripped.
func (b *breaker) reset() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	tripped := b.cause != nil
	b.streak = streak{}
	return tripped
}

func (b *breaker) hindrance() *hindrance {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.cause == nil {
		return nil
	}
	return &hindrance{
		error: fmt.Errorf("hand-offs keep failing, and are paused: %w", b.cause),
		cure:  "mend that, then run `kipper rearm`; or wait, as an attempt is let through at least every 5 minutes and a success ends the pause",
	}
}

// noteFailure counts a failed hand-off, unless its cause says nothing about the next one.
func (h *handoff) noteFailure(ctx context.Context, err error) {
	isCause := func(cause error) bool { return errors.Is(err, cause) }
	// An intruder can break whatever runs in a leased decoy.
	if ctx.Err() != nil || !h.isFirst || !h.caller.worker.Alive() || slices.ContainsFunc(passingCauses, isCause) {
		return
	}
	h.caller.target.breaker.failed(h.record.Stages[len(h.record.Stages)-1].Name, h.Source, err)
	h.review(h.caller.target)
}

// Rearm lets hand-offs go on after an alarm, or after they kept failing.
func (s *Service) Rearm() error {
	for _, target := range s.Targets {
		s.resume(target)
	}
	return s.Alarm.Clear()
}

func (s *Service) resume(target *Target) {
	if target.breaker.reset() {
		s.review(target)
	}
}
