package handoff

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"kipper/controller/admit"
	"kipper/controller/fault"
	"kipper/controller/incident"
	"kipper/controller/linux"
	"kipper/controller/wire"
)

// A child must outwait the stages from the verdict to the end of its dump, and its restored copy
// those up to Go.
const stagesWhileParked = 5

func addressText(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

func (s *Service) describe(caller Caller, ask *wire.Ask) (incident.Incident, admit.Attempt) {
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
		s.Config.Admission.Balancers.Contain(peer.Addr().Unmap()) {
		balancer, peer = peer.Addr().Unmap(), claimed
	}
	attempt := admit.Attempt{
		Server: caller.target.Server.Name, Patch: ask.Patch, Source: peer.Addr().Unmap(), Claimed: claimed.Addr().Unmap(),
		Browser: ask.Browser, Proxied: ask.Proxied, Forwarded: ask.Forwarded, Obstacle: incident.Printable([]byte(ask.Obstacle)),
	}
	record := incident.Incident{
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
	return record, attempt
}

// answer is the admit stage. The worker waits only milliseconds for it, so it touches no disk.
func (s *Service) answer(ctx context.Context, caller Caller, ask *wire.Ask) {
	fault.Reached("admit")
	record, attempt := s.describe(caller, ask)
	decline := func(outcome incident.Outcome, reason string) {
		caller.conn.Close()
		s.conclude(&record, outcome, reason)
	}

	if decision := s.Gate.Judge(attempt); decision.Outcome != incident.Decoy {
		decline(decision.Outcome, decision.Reason)
		return
	}
	if s.Alarm.Reason() != "" {
		decline(incident.Refused, "hand-offs are disarmed")
		return
	}
	modules, err := s.unacceptedModules(caller, ask.Worker)
	if err != nil {
		decline(incident.Refused, err.Error())
		return
	}
	if len(modules) > 0 && s.Options.Inspect == nil {
		decline(incident.Refused, "accept_modules does not list "+strings.Join(modules, ", "))
		return
	}
	pool := caller.target.Pool
	taken := pool.Take()
	if taken == nil {
		decline(incident.Refused, "no decoy is warm")
		return
	}
	if refusal := s.Gate.Enter(attempt.Source); refusal != "" {
		pool.PutBack(taken)
		decline(incident.Refused, refusal)
		return
	}
	defer s.Gate.Leave(attempt.Source)

	park := stagesWhileParked * s.Config.Deadlines.Stage.Duration
	wholeDump := s.Options.Unredacted || s.Options.Inspect != nil
	verdict := &wire.Verdict{Admitted: true, ParkMs: uint32(park / time.Millisecond), KeepPages: wholeDump}
	if linux.PassCredentials(caller.conn) != nil || wire.Send(caller.conn, verdict) != nil {
		pool.PutBack(taken)
		decline(incident.Refused, errNotReleased.Error())
		return
	}
	(&handoff{Service: s, caller: caller, ask: ask, source: attempt.Source, record: record, decoy: taken}).run(ctx)
}
