package handoff

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/fault"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/helper/traffic"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/handoff/dump"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/handoff/relay"
	"kipper/controller/recorder/timeline"
	"kipper/redaction"
)

const (
	// A child ends by itself when its socket closes. One that has not after this long is killed.
	childGrace = time.Second
	// Tidying waits this long, to leave the processor to the decoy's first answer.
	firstAnswerTime = 8 * time.Millisecond
)

var (
	errNotReleased = errors.New("the worker stopped waiting")
	errClientGone  = errors.New("the client has gone")
	errLifetime    = errors.New("the decoy's lifetime ended")
)

// handoff is one admitted attempt. Each stage fills in its own fields.
type handoff struct {
	*Service
	caller Caller
	ask    *wire.Ask
	source netip.Addr
	record incident.Incident
	decoy  *decoy.Decoy
	worker *registration

	client   *net.TCPConn
	ownFiles []*os.File
	released *wire.Released
	child    *linux.Process
	parked   *wire.Parked

	raw        *dump.Raw
	furnishing sync.WaitGroup
	furnished  error
	decoyEnd   *net.TCPConn
	forDecoy   []*os.File

	screening *redact.Screening
	verified  redact.Verified
	guard     *traffic.Guard
	restored  *linux.Process
	visit     *timeline.Visit
}

func (h *handoff) run(ctx context.Context) {
	err := h.move(ctx)
	if h.guard != nil {
		defer h.guard.Close()
	}

	if errors.Is(err, errNotReleased) {
		h.giveBack(errNotReleased.Error())
		return
	}
	defer h.Gate.Leave(h.source)
	defer h.caller.target.Pool.Destroy(h.decoy)
	h.record.Decoy = h.decoy.Name()
	if err != nil {
		h.noteFailure(ctx, err)
		h.fail(err)
		h.tidy()
		return
	}

	h.resume(h.caller.target)
	h.record.HandoffMS = incident.Milliseconds(time.Since(h.caller.accepted))
	h.record.Honeytokens = h.worker.baseline.Honeytokens
	h.conclude(&h.record, incident.Decoy, "")
	h.visit.Begin(h.record, h.ask, h.verifiedPages())
	h.caller.target.Reexec.Request()
	var tidying sync.WaitGroup
	defer tidying.Wait()
	tidying.Go(func() {
		time.Sleep(firstAnswerTime)
		h.tidy()
	})
	h.relay(ctx)
}

// move runs the stages in order, each under its own deadline.
func (h *handoff) move(ctx context.Context) error {
	began := time.Now()
	h.record.Stages = []incident.Stage{{Name: "admit", MS: incident.Milliseconds(began.Sub(h.caller.accepted))}}
	for _, stage := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"park", h.awaitChild},
		{"dump", h.dump},
		{"redact", h.redact},
		{"verify", h.verify},
		{"restore", h.restore},
		{"confine", h.watchAndConfine},
	} {
		stageCtx, cancel := context.WithTimeout(ctx, h.Config.Deadlines.Stage.Duration)
		fault.Reached(stage.name)
		err := stage.run(stageCtx)
		cancel()
		h.record.Stages = append(h.record.Stages, incident.Stage{Name: stage.name, MS: incident.Milliseconds(time.Since(began))})
		if began = time.Now(); err != nil {
			return fmt.Errorf("%s: %w", stage.name, err)
		}
	}
	return nil
}

// watchAndConfine starts the watch after the restore, whose opens are not the visitor's.
func (h *handoff) watchAndConfine(ctx context.Context) error {
	h.visit = h.Gatherer.Watch(h.decoy, h.record)
	err := h.confine(ctx)
	if err != nil && ctx.Err() == nil && h.restored.Alive() && !errors.Is(err, syscall.EPIPE) {
		// The process is there, and is not confined as it should be.
		h.record.Severity = incident.Safety
	}
	return err
}

// verifiedPages opens the memory that the decoy was given, or returns nil.
func (h *handoff) verifiedPages() *os.File {
	pages, _ := os.Open(filepath.Join(linux.PathOf(h.verified.Dir()), redaction.PagesName))
	return pages
}

func (h *handoff) fail(err error) {
	if errors.Is(err, redact.ErrLeak) {
		h.record.Severity = incident.Safety
		h.Alarm.Raise(fmt.Sprintf("incident %s: %v", h.record.ID, err))
	}
	slog.Error("a hand-off failed", "incident", h.record.ID, "error", err)
	h.conclude(&h.record, incident.Failed, err.Error())
	h.furnishing.Wait()
	for _, conn := range []*net.TCPConn{h.client, h.decoyEnd} {
		if conn != nil {
			conn.Close()
		}
	}
	if h.visit != nil {
		h.visit.Abandon()
	}
}

// tidy frees all that the relay does not need, and gets ready for the worker's next hand-off.
func (h *handoff) tidy() {
	h.caller.conn.Close()
	linux.CloseAll(h.ownFiles...)
	linux.CloseAll(h.forDecoy...)
	if h.raw != nil {
		h.raw.Close()
	}
	if h.restored != nil {
		h.decoy.Restorer.Close()
		h.restored.Close()
	}
	if h.child != nil {
		if !h.child.Wait(time.Now().Add(childGrace)) {
			h.child.Kill()
		}
		h.child.Close()
	}
	if h.worker != nil {
		<-h.worker.loaded
		h.worker.prepare()
		h.worker.release()
	}
	h.caller.target.Pool.Refill()
}

func (h *handoff) relay(ctx context.Context) {
	fault.Reached("relay")
	ctx, cancel := context.WithTimeoutCause(ctx, h.Config.Decoys.Lifetime.Duration, errLifetime)
	defer cancel()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer h.Tally.begin(Active{h.record, h.restored.PID, end})()

	h.visit.End(relay.Run(ctx, h.client, h.decoyEnd, h.Config.Decoys.IdleTimeout.Duration, h.guard.Pass, h.visit.Tap.Carried))
}

// conclude counts and records an attempt's outcome.
func (s *Service) conclude(record *incident.Incident, outcome incident.Outcome, reason string) {
	if s.count(record, outcome, reason); outcome != admit.Ignored {
		s.Recorder.Add(evidence.Concluded(*record))
	}
}

func (s *Service) count(record *incident.Incident, outcome incident.Outcome, reason string) {
	record.Outcome, record.Reason = outcome, reason
	if outcome == incident.Failed {
		// Each failure reads differently, and its incident has the text.
		reason = ""
	}
	s.Tally.count(outcome, reason)
	if s.Concluded != nil {
		s.Concluded(*record)
	}
}
