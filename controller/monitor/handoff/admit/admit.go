// Package admit decides whether an attempt gets a decoy.
package admit

import (
	"net/netip"
	"sync"
	"time"

	"kipper/controller/common/incident"
	"kipper/controller/common/plan"
)

// Attempt is what a worker says about a request that hit a honey-patch.
type Attempt struct {
	// PatchIsOff is set if the settings switch the honey-patch off.
	PatchIsOff bool
	// Trapped is set for a trap, and OnlyRecorded if that has no answer on this host.
	Trapped, OnlyRecorded bool
	// Source is the client as far as the server trusts others to name it. Peer is the socket's, or the client behind
	// a listed balancer.
	Source, Peer netip.Addr
	// Browser and Proxied say whose headers the connection has carried. Forwarded is set if the
	// server takes somebody other than the peer for the client.
	Browser, Proxied, Forwarded bool
	Obstacle                    string
	// Loan is set if the worker has offered the request, or has tried to.
	Loan *Loan
}

// Loan is what matters about a request that is to be lent.
type Loan struct {
	plan.Patch
	// Cacheable is true of a GET or a HEAD.
	Cacheable bool
	// OfWrittenFile means that it is no probe. Production has no page at its path.
	OfWrittenFile bool
	// Only a browser sends what this request has; what some request on its connection had.
	BrowsersRequest, BrowsersConnection bool
	// PlainRequest means that it has none of a browser's headers.
	PlainRequest bool
	// Unlent is why the worker has not sent it after all.
	Unlent string
}

// Ignored is the outcome of an attempt that is only counted.
const Ignored incident.Outcome = "ignored"

// Decision is the answer. Reason is set unless the Outcome is Decoy.
type Decision struct {
	Outcome incident.Outcome
	Reason  string
}

// Gate holds the policy and what each source has used.
type Gate struct {
	plan    *plan.Plan
	started time.Time

	mutex   sync.Mutex // guards the rest
	limiter *Limiter
	budget  *budget
	held    map[netip.Prefix]int
}

// NewGate makes a Gate.
func NewGate(planned *plan.Plan) *Gate {
	return &Gate{
		plan: planned, started: time.Now(), held: map[netip.Prefix]int{},
		limiter: NewLimiter(planned.Admission.AddressPerMinute, planned.Admission.PrefixPerMinute),
		budget:  newBudget(planned.Admission.TotalPerMinute),
	}
}

// Judge applies the rules that depend on the attempt alone.
func (g *Gate) Judge(attempt Attempt) Decision {
	policy := g.plan.Admission
	switch {
	case attempt.PatchIsOff:
		return Decision{Ignored, "the patch is switched off"}
	case policy.Ignore.Contain(attempt.Source):
		return Decision{Ignored, "the source is on the ignore list"}
	case attempt.OnlyRecorded:
		return Decision{incident.Observed, "the host pretends to have nothing there"}
	case attempt.Loan != nil && policy.Lend && g.plan.Mode == plan.Decoy:
		return g.judgeLoan(attempt)
	case attempt.Trapped && g.plan.Mode == plan.Decoy:
		return Decision{incident.Observed, "admission.lend is off"}
	case attempt.Trapped:
		return Decision{incident.Observed, "the mode is observe"}
	case attempt.Forwarded:
		return Decision{incident.Observed, "the client's address came from a header, so others may share the connection"}
	case policy.SharedProxies.Contain(attempt.Peer):
		return Decision{incident.Observed, "the connection is a shared proxy's"}
	case attempt.Proxied:
		return Decision{incident.Observed, "the connection has carried a proxy's headers"}
	case attempt.Browser && !policy.MovesBrowsers:
		return Decision{incident.Observed, "the connection has carried a browser's headers"}
	case g.plan.Mode != plan.Decoy:
		return Decision{incident.Observed, "the mode is observe"}
	case attempt.Obstacle != "":
		return Decision{incident.Refused, attempt.Obstacle}
	case !attempt.Source.IsValid():
		return Decision{incident.Refused, "the client has gone"}
	}
	return Decision{Outcome: incident.Decoy}
}

// IsShared reports whether a proxy, and so perhaps a cache, may stand between the client and the server.
func (g *Gate) IsShared(attempt Attempt) bool {
	return attempt.Forwarded || attempt.Proxied || g.plan.Admission.SharedProxies.Contain(attempt.Peer)
}

// MayBlock reports whether the source is known to be a tool's own address: no proxy's, and no misled browser's.
func (g *Gate) MayBlock(attempt Attempt) bool {
	proxies, loan := g.plan.Admission.SharedProxies, attempt.Loan
	switch {
	case !attempt.Source.IsValid() || proxies.Contain(attempt.Source) || g.plan.Admission.Balancers.Contain(attempt.Source):
		return false
	case !g.IsShared(attempt):
		return !attempt.Browser
	}
	// A CDN may drop all that shows a browser's GET, but any other method has an Origin.
	return attempt.Source != attempt.Peer && proxies.Contain(attempt.Peer) && loan != nil && loan.PlainRequest && !loan.Cacheable
}

func (g *Gate) judgeLoan(attempt Attempt) Decision {
	switch loan, isShared := attempt.Loan, g.IsShared(attempt); {
	case loan.BrowsersRequest || (loan.BrowsersConnection && !isShared):
		return Decision{incident.Observed, "the client is a browser"}
	case plan.Crawler.Contain(attempt.Peer):
		return Decision{incident.Observed, "a snapshot has followed a link to it"}
	case loan.CannotReplay:
		return Decision{incident.Observed, "the connection must stay, and the probe cannot be replayed"}
	case loan.OfWrittenFile && g.plan.Admission.SharedProxies.Contain(attempt.Source):
		return Decision{incident.Observed, "the proxy's users cannot be told apart"}
	case isShared && loan.Cacheable && !loan.PathIsProbe && !loan.OfWrittenFile:
		return Decision{incident.Observed, "a proxy might store a decoy's answer for a real page"}
	case loan.Unlent != "":
		return Decision{incident.Refused, loan.Unlent}
	case !attempt.Source.IsValid():
		return Decision{incident.Refused, "the client has no address"}
	}
	return Decision{Outcome: incident.Decoy}
}

// Enter counts a decoy against the source's limits, or says which it has reached. Call Leave for
// each Enter that returns no refusal.
func (g *Gate) Enter(source netip.Addr) (refusal string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	address, prefix, now := plan.SourceOf(source), prefixOf(source), time.Since(g.started)
	covered := g.budget.covers(source, now)
	switch {
	case g.held[address] >= g.plan.Admission.AddressAtOnce:
		return "the address holds its share of decoys"
	case g.held[prefix] >= g.plan.Admission.PrefixAtOnce:
		return "the prefix holds its share of decoys"
	case !covered:
		return "all sources together are over their rate limit"
	case !g.limiter.Allow(source, now):
		return "the source is over its rate limit"
	}
	g.budget.spend(now)
	g.held[address]++
	g.held[prefix]++
	return ""
}

// Leave gives the source's share back.
func (g *Gate) Leave(source netip.Addr) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, network := range []netip.Prefix{plan.SourceOf(source), prefixOf(source)} {
		if g.held[network]--; g.held[network] == 0 {
			delete(g.held, network)
		}
	}
}
