package handoff

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/admit"
)

// attempt is a worker's Ask, as the recorder and the gate take it.
type attempt struct {
	ask      *wire.Ask
	accepted time.Time
	record   calls.Attempt
	admit.Attempt
	// peer has the port by which a test is known, and sockaddr is the source.
	peer     netip.AddrPort
	sockaddr []byte
}

func addressText(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

func (s *Service) describe(caller Caller, ask *wire.Ask) attempt {
	a := attempt{ask: ask, accepted: caller.accepted, peer: wire.Address(ask.Peer), sockaddr: ask.Source}
	claimed, local := wire.Address(ask.Claimed), wire.Address(ask.Local)
	// A UDP socket has no peer, nor has one that was reset.
	known := a.peer.IsValid()
	if !known {
		a.peer = claimed
		if ask.Obstacle == "" {
			ask.Obstacle = "the client has gone"
		}
	}
	var balancer netip.Addr
	if a.Peer = a.peer.Addr().Unmap(); !ask.Forwarded && claimed.IsValid() && claimed.Addr().Unmap() != a.Peer && s.Plan.Admission.Balancers.Contain(a.Peer) {
		balancer, a.Peer, a.peer, a.sockaddr = a.Peer, claimed.Addr().Unmap(), claimed, ask.Claimed
	}
	// An older adapter names no source, and claims a header's address only if it trusts that.
	if len(a.sockaddr) == 0 && ask.Forwarded {
		a.sockaddr = ask.Claimed
	}
	source := wire.Address(a.sockaddr)
	if !source.IsValid() || source.Addr().Unmap() == a.Peer {
		source = a.peer
	}
	a.Source, a.PatchIsOff = source.Addr().Unmap(), slices.Contains(caller.target.Server.DisabledPatches, ask.Patch)
	a.Browser, a.Proxied, a.Obstacle = ask.Browser, ask.Proxied, incident.Printable([]byte(ask.Obstacle))
	a.Forwarded = ask.Forwarded || claimed.Addr().Unmap() != a.Peer || a.Source != a.Peer
	if ask.Loan || ask.Unlent != "" {
		a.Loan = s.describeLoan(ask)
	}
	a.Trapped, a.OnlyRecorded = ask.Trap != nil, ask.Trap != nil && !ask.Trap.Answers
	a.record.Trapped, a.record.Returned = a.Trapped, ask.Trap.GetHoneytoken()
	record := incident.Attempt{
		ID: incident.NewID(caller.accepted), Time: caller.accepted.UTC(),
		Server: caller.target.Server.Name, Patch: incident.Printable([]byte(ask.Patch)),
		SourceIP: addressText(a.Source), SourcePort: source.Port(), BalancerIP: addressText(balancer),
		DestinationIP: addressText(local.Addr().Unmap()), DestPort: local.Port(),
		TLS: ask.Tls, Site: incident.Printable(ask.Site), Request: incident.Printable(ask.Request),
		Test: known && s.Tests.claim(a.peer),
	}
	if claimed.Addr().Unmap() != a.Peer {
		record.ClaimedIP = addressText(claimed.Addr().Unmap())
	}
	if a.Source != a.Peer {
		record.ProxyIP = addressText(a.Peer)
	}
	record.Blockable = !record.Test && s.Gate.MayBlock(a.Attempt)
	a.record.Attempt = record
	return a
}

func (s *Service) describeLoan(ask *wire.Ask) *admit.Loan {
	patch := s.Plan.Patches[ask.Patch]
	patch.PathIsProbe = patch.PathIsProbe || ask.Trap.GetByPath()
	return &admit.Loan{
		Patch: patch, Cacheable: bytes.HasPrefix(ask.Request, []byte("GET ")) || bytes.HasPrefix(ask.Request, []byte("HEAD ")),
		BrowsersRequest: ask.BrowsersRequest, BrowsersConnection: ask.BrowsersConnection, Unlent: incident.Printable([]byte(ask.Unlent)),
		OfWrittenFile: ask.Patch == "", PlainRequest: ask.PlainRequest,
	}
}
