package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/handoff/dump"
	"kipper/controller/monitor/handoff/redact"
)

const (
	// A child ends by itself when its socket closes. One that has not after this long is killed.
	childGrace = time.Second
	// Storing a record takes a third as long as a prepared hand-off, so only a slower one is stored before its end.
	pendingAfter = 15 * time.Millisecond
	// Tidying waits this long, to leave the processor to the decoy's first answer.
	firstAnswerTime = 8 * time.Millisecond
)

var (
	errNotReleased = errors.New("the worker stopped waiting")
	errClientGone  = errors.New("the client has gone")
)

// otherPatch stands in the metrics for any name that is not known, as each would be a series for good.
const otherPatch = "other"

// handoff is one admitted attempt. The goroutine that serves the worker's call owns it, and each stage
// fills in its own fields. A stage that starts another goroutine waits for it. After the last stage, one
// runs tidy, and the owner keeps to what the visit needs: attempt, lease, client, decoyEnd and memory.
type handoff struct {
	*Service
	attempt
	caller Caller
	// mayBeLent means that what keeps the connection from moving would not keep its request.
	mayBeLent bool
	// The first hand-off of a lease owns that. A later one has a copy of the template, and the channel to it.
	lease      *lease
	isFirst    bool
	copy       *net.UnixConn
	decoy      *decoy.Decoy
	generation *generation
	// prepared means that the decoy's template is the generation's. Otherwise the child is checkpointed.
	prepared bool

	client   *os.File
	ownFiles []*os.File
	released *wire.Released
	child    *linux.Process
	parked   *wire.Parked
	// captured is the difference that the child has sent, if it has.
	captured []*os.File

	pending  *time.Timer
	decoyEnd *os.File
	forDecoy []*os.File

	raw      *dump.Raw
	redacted redact.Redacted
	verified redact.Verified
	// memory is the redacted pages, or the redacted difference.
	memory *os.File
}

func (h *handoff) run(ctx context.Context) {
	err := h.move(ctx)
	if h.pending != nil {
		h.pending.Stop()
	}
	if errors.Is(err, errNotReleased) {
		h.giveBack(errNotReleased.Error())
		return
	}
	var end string
	if h.isFirst {
		defer h.lease.finish(ctx)
	} else {
		defer h.Gate.Leave(h.Source)
	}
	defer func() { h.lease.leave(end) }()
	h.record.Decoy, h.record.Method = h.decoy.Name(), incident.Checkpoint
	if h.prepared {
		h.record.Method = incident.Prepared
	}
	if err != nil {
		h.noteFailure(ctx, err)
		h.fail(err)
		h.tidy()
		return
	}

	h.resume(h.caller.target)
	h.record.Honeytokens = h.generation.baseline.Honeytokens
	conversation := calls.Conversation{Began: h.record.Time, Revisit: h.lease.enter(&h.attempt, h.isFirst)}
	var tidying sync.WaitGroup
	defer tidying.Wait()
	tidying.Go(func() {
		time.Sleep(firstAnswerTime)
		h.tidy()
	})
	fault.Reached("relay")
	end = h.lease.visit.Carry(h.lease.ctx, h.ask, conversation, h.client, h.decoyEnd, h.memory)
}

// move runs the stages in order, each under its own deadline. Both methods have the same ones.
func (h *handoff) move(ctx context.Context) error {
	began := time.Now()
	h.record.Stages = []incident.Stage{{Name: "admit", MS: incident.Milliseconds(began.Sub(h.caller.accepted))}}
	for _, stage := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"park", h.park},
		{"dump", h.dump},
		{"redact", h.redact},
		{"verify", h.verify},
		{"restore", h.restore},
		{"confine", h.confine},
	} {
		stageCtx, cancel := context.WithTimeout(ctx, h.Plan.Deadlines.Stage)
		fault.Reached(stage.name)
		err := cmp.Or(stage.run(stageCtx), stageCtx.Err())
		cancel()
		h.record.Stages = append(h.record.Stages, incident.Stage{Name: stage.name, MS: incident.Milliseconds(time.Since(began))})
		if err != nil {
			return fmt.Errorf("%s: %w", stage.name, err)
		}
		began = time.Now()
	}
	return nil
}

func (h *handoff) fail(err error) {
	if errors.Is(err, redact.ErrLeak) {
		h.record.Unsafe = true
		h.Alarm.Raise(fmt.Sprintf("incident %s: %v", h.record.ID, err))
	}
	slog.Error("a hand-off failed", "incident", h.record.ID, "error", err)
	h.conclude(&h.record, incident.Failed, err.Error())
	linux.CloseAll(h.client, h.decoyEnd, h.memory)
}

// tidy frees all that the relay does not need, and gets ready for the worker's next hand-off.
func (h *handoff) tidy() {
	h.caller.conn.Close()
	linux.CloseAll(slices.Concat(h.ownFiles, h.forDecoy, h.captured)...)
	if h.raw != nil {
		h.raw.Close()
	}
	if h.copy != nil {
		h.copy.Close()
	} else if h.record.Outcome == incident.Decoy {
		h.decoy.Restorer.Close()
	}
	if h.child != nil {
		if !h.child.Wait(time.Now().Add(childGrace)) {
			h.child.Kill()
		}
		h.child.Close()
	}
	if h.raw != nil {
		h.caller.target.Dumper.Prepare(h.caller.worker)
	}
	h.generation.release()
	h.caller.target.Pool.Refill()
}

// conclude counts and records an attempt's outcome.
func (s *Service) conclude(record *calls.Attempt, outcome incident.Outcome, reason string) {
	s.count(record, outcome, reason)
	if outcome != admit.Ignored {
		s.Recorder.Add(*record)
	}
}

func (s *Service) count(record *calls.Attempt, outcome incident.Outcome, reason string) {
	record.Outcome, record.Reason = outcome, reason
	kind := calls.Count{Server: record.Server, Patch: otherPatch, Outcome: outcome, Test: record.Test}
	// Each failure reads differently, and its incident has the text.
	if outcome != incident.Failed {
		kind.Reason = reason
	}
	_, known := s.Plan.Patches[record.Patch]
	if traps := s.Traps.Load(); known || (traps != nil && traps.IDs[record.Patch]) {
		kind.Patch = record.Patch
	}
	s.Tally.add(kind, 1)
}
