package handoff

import (
	"context"
	"time"

	"kipper/controller/common/fault"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/admit"
)

// A child must outwait the stages from the verdict to the end of its dump, and its restored copy
// those up to Go.
const stagesWhileParked = 5

// hangUpInterval is how often an attempt that waits looks whether its worker still does.
const hangUpInterval = 2 * time.Millisecond

// answer is the admit stage. The worker waits only milliseconds for it, so it touches no disk.
func (s *Service) answer(ctx context.Context, caller Caller, ask *wire.Ask) {
	fault.Reached("admit")
	h := &handoff{Service: s, caller: caller, attempt: s.describe(caller, ask)}
	decision := s.Gate.Judge(h.Attempt)
	h.mayBeLent = decision.Outcome == incident.Observed
	if decision.Outcome == incident.Decoy {
		if refusal := h.reserve(ctx); refusal != "" {
			decision = admit.Decision{Outcome: incident.Refused, Reason: refusal}
		}
	}
	if decision.Outcome != incident.Decoy {
		h.refuse(decision)
		// An older libhp posts no Hello, so this may be the first that is heard of the worker.
		if ask.Worker != nil && s.registry.lacks(caller.worker.PID, ask.Worker) {
			s.welcome(ctx, caller.target, caller.worker, ask.Worker, caller.worker.Started)
		}
		return
	}
	if refusal := h.admit(ctx); refusal != "" {
		h.giveBack(refusal)
		return
	}
	h.run(ctx)
}

// refuse leaves the connection in production. If its request is to be lent, the loan is what gets recorded.
func (h *handoff) refuse(decision admit.Decision) {
	defer h.caller.conn.Close()
	if h.mayBeLent && h.lends(h.ask.Worker) {
		if h.record.Test {
			_ = h.Tests.Expect(h.peer)
		}
		if wire.Send(h.caller.conn, &wire.Verdict{Lend: true}) == nil {
			return
		}
	}
	h.conclude(&h.record, decision.Outcome, decision.Reason)
}

// reserve takes a decoy and the source's share, unless something is known to stand in the way.
func (h *handoff) reserve(ctx context.Context) (refusal string) {
	if hindrance := h.ofCaller(h.caller, h.ask.Worker); hindrance != nil && h.Alarm.Reason() == "" {
		h.mayBeLent = hindrance.onlyMoving
		return hindrance.reason()
	}
	if linux.HasHungUp(h.caller.conn) {
		return errNotReleased.Error()
	}
	if h.lease, h.isFirst, refusal = h.acquire(ctx, h.caller.target, &h.attempt); refusal != "" {
		return refusal
	}
	// A later connection needs no container, but it does cost production a fork.
	if h.decoy = h.lease.decoy; !h.isFirst {
		if refusal = h.Gate.Enter(h.Source); refusal != "" {
			h.lease.leave("")
			h.mayBeLent = true
		}
	}
	return refusal
}

// admit sends the verdict, once the worker is known to be fit for a hand-off.
func (h *handoff) admit(ctx context.Context) (refusal string) {
	caller := h.caller
	h.generation = h.enrol(ctx, caller.target, caller.worker, h.ask.Worker, caller.worker.Started)
	if !h.awaitCheck() {
		return errNotReleased.Error()
	}
	if hindrance := h.ofGeneration(h.generation); hindrance != nil {
		h.mayBeLent = hindrance.onlyMoving
		return hindrance.reason()
	}
	if !caller.target.breaker.admits(h.Source) {
		return "hand-offs keep failing, and are paused"
	}
	park := stagesWhileParked * h.Plan.Deadlines.Stage
	verdict := &wire.Verdict{Admitted: true, ParkMs: uint32(park / time.Millisecond), KeepPages: h.needsWholeDumps(), Method: wire.Verdict_CHECKPOINT}
	h.prepared = h.Plan.Decoys.Handoff == incident.Prepared && isClosed(h.generation.loaded) &&
		(h.isFirst || h.lease.isOpen()) && h.decoy.Template != nil && h.decoy.Template == h.generation.template
	if h.prepared {
		verdict.Method = wire.Verdict_PREPARED
	}
	if !h.isFirst && !h.rejoin() {
		h.mayBeLent = true
		return "the source's decoy cannot take this connection"
	}
	if linux.PassCredentials(caller.conn) != nil || wire.Send(caller.conn, verdict) != nil {
		return errNotReleased.Error()
	}
	return ""
}

// rejoin has a leased decoy make a process for the connection. A checkpoint or a file would need root in there.
func (h *handoff) rejoin() bool {
	if !h.prepared || h.ask.HasFiles {
		return false
	}
	var err error
	if h.copy, err = h.decoy.Spawn(); err != nil {
		h.lease.end(err)
	}
	return err == nil
}

// awaitCheck reports whether the worker still waits once it has been checked. A check that another
// has passed since this one sealed will do, as both read the same configuration.
func (h *handoff) awaitCheck() bool {
	for deadline := h.caller.accepted.Add(h.Plan.Deadlines.Stage); !isClosed(h.generation.checked); {
		if passed := h.caller.target.lastPass.Load(); h.generation.isRead.Load() && passed != nil && passed.After(h.generation.sealed) {
			break
		}
		if linux.HasHungUp(h.caller.conn) || time.Now().After(deadline) {
			return false
		}
		select {
		case <-h.generation.checked:
		case <-time.After(hangUpInterval):
		}
	}
	return true
}

// giveBack ends an attempt whose worker has kept the connection, and so gives the fixed answer.
// It has cost neither a decoy nor any of the source's allowance.
func (h *handoff) giveBack(refusal string) {
	h.Gate.Refund(h.Source)
	if h.isFirst {
		h.lease.close(h.caller.target.Pool.PutBack)
	} else {
		h.Gate.Leave(h.Source)
		h.lease.leave("")
	}
	h.refuse(admit.Decision{Outcome: incident.Refused, Reason: refusal})
	h.tidy()
}
