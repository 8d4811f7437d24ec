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
	// Source is the socket's peer or the client behind a listed balancer, and Claimed the client as the server sees it.
	Source, Claimed netip.Addr
	// Browser and Proxied say whose headers the connection has carried. Forwarded is set if the
	// server took a client's address from one.
	Browser, Proxied, Forwarded bool
	Obstacle                    string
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
	case attempt.Forwarded || attempt.Claimed != attempt.Source:
		return Decision{incident.Observed, "the client's address came from a header, so others may share the connection"}
	case policy.SharedProxies.Contain(attempt.Source):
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

// Enter counts a decoy against the source's limits, or says which it has reached. Call Leave for
// each Enter that returns no refusal.
func (g *Gate) Enter(source netip.Addr) (refusal string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	address, prefix, now := addressOf(source), prefixOf(source), time.Since(g.started)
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
	for _, network := range []netip.Prefix{addressOf(source), prefixOf(source)} {
		if g.held[network]--; g.held[network] == 0 {
			delete(g.held, network)
		}
	}
}
