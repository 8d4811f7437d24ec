package handoff

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"kipper/controller/common/calls"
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

func addressText(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

func (s *Service) describe(caller Caller, ask *wire.Ask) (calls.Attempt, admit.Attempt) {
	peer, local, claimed := wire.Address(ask.Peer), wire.Address(ask.Local), wire.Address(ask.Claimed)
	// A UDP socket has no peer, nor has one that was reset.
	known := peer.IsValid()
	if !known {
		peer = claimed
		if ask.Obstacle == "" {
			ask.Obstacle = "the client has gone"
		}
	}
	var balancer netip.Addr
	if !ask.Forwarded && claimed.IsValid() && claimed.Addr().Unmap() != peer.Addr().Unmap() &&
		s.Plan.Admission.Balancers.Contain(peer.Addr().Unmap()) {
		balancer, peer = peer.Addr().Unmap(), claimed
	}
	attempt := admit.Attempt{
		PatchIsOff: slices.Contains(caller.target.Server.DisabledPatches, ask.Patch), Source: peer.Addr().Unmap(), Claimed: claimed.Addr().Unmap(),
		Browser: ask.Browser, Proxied: ask.Proxied, Forwarded: ask.Forwarded, Obstacle: incident.Printable([]byte(ask.Obstacle)),
	}
	record := incident.Attempt{
		ID: incident.NewID(caller.accepted), Time: caller.accepted.UTC(),
		Server: caller.target.Server.Name, Patch: incident.Printable([]byte(ask.Patch)),
		SourceIP: addressText(attempt.Source), SourcePort: peer.Port(), BalancerIP: addressText(balancer),
		DestinationIP: addressText(local.Addr().Unmap()), DestPort: local.Port(),
		TLS: ask.Tls, Site: incident.Printable(ask.Site), Request: incident.Printable(ask.Request),
		Test: known && s.Tests.claim(peer),
	}
	if attempt.Claimed != attempt.Source {
		record.ClaimedIP = addressText(attempt.Claimed)
	}
	return calls.Attempt{Attempt: record}, attempt
}

// answer is the admit stage. The worker waits only milliseconds for it, so it touches no disk.
func (s *Service) answer(ctx context.Context, caller Caller, ask *wire.Ask) {
	fault.Reached("admit")
	record, attempt := s.describe(caller, ask)
	h := &handoff{Service: s, caller: caller, ask: ask, source: attempt.Source, record: record}
	decision := s.Gate.Judge(attempt)
	if decision.Outcome == incident.Decoy {
		if refusal := h.reserve(); refusal != "" {
			decision = admit.Decision{Outcome: incident.Refused, Reason: refusal}
		}
	}
	if decision.Outcome != incident.Decoy {
		caller.conn.Close()
		s.conclude(&h.record, decision.Outcome, decision.Reason)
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

// reserve takes a decoy and the source's share, unless something is known to stand in the way.
func (h *handoff) reserve() (refusal string) {
	target := h.caller.target
	if h.Alarm.Reason() != "" {
		return "hand-offs are disarmed"
	}
	if hindrance := h.ofCaller(h.caller, h.ask.Worker); hindrance != nil {
		return hindrance.reason()
	}
	if linux.HasHungUp(h.caller.conn) {
		return errNotReleased.Error()
	}
	if h.decoy = target.Pool.Take(); h.decoy == nil {
		if hindrance := target.ofPool(); hindrance != nil {
			return hindrance.reason()
		}
		return "no decoy is warm"
	}
	if refusal = h.Gate.Enter(h.source); refusal != "" {
		target.Pool.PutBack(h.decoy)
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
		return hindrance.reason()
	}
	if !caller.target.breaker.admits(h.source) {
		return "hand-offs keep failing, and are paused"
	}
	park := stagesWhileParked * h.Plan.Deadlines.Stage
	verdict := &wire.Verdict{Admitted: true, ParkMs: uint32(park / time.Millisecond), KeepPages: h.needsWholeDumps(), Method: wire.Verdict_CHECKPOINT}
	if h.prepared = isClosed(h.generation.loaded) && h.decoy.Template != nil && h.decoy.Template == h.generation.template; h.prepared {
		verdict.Method = wire.Verdict_PREPARED
	}
	if linux.PassCredentials(caller.conn) != nil || wire.Send(caller.conn, verdict) != nil {
		return errNotReleased.Error()
	}
	return ""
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
	h.caller.target.Pool.PutBack(h.decoy)
	h.Gate.Refund(h.source)
	h.Gate.Leave(h.source)
	h.caller.conn.Close()
	h.conclude(&h.record, incident.Refused, refusal)
	h.tidy()
}
