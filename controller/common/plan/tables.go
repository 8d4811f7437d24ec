package plan

import (
	"net/netip"
	"slices"
	"time"
)

// MaxDecoys is how many uid ranges one controller has.
const MaxDecoys = 255

// Values of Plan.Mode.
const Decoy, Observe = "decoy", "observe"

// Admission says who gets a decoy.
type Admission struct {
	MovesBrowsers, Lend                               bool
	Ignore, SharedProxies, Balancers                  Networks
	AddressPerMinute, PrefixPerMinute, TotalPerMinute int
	AddressAtOnce, PrefixAtOnce                       int
}

// Decoys sizes the pool and each visit.
type Decoys struct {
	Warm, Max, MemoryMB, RememberMB        int
	Lifetime, IdleTimeout, Lease, Remember time.Duration
	BaseImage, Handoff                     string
}

// Deadlines bound the work of one hand-off.
type Deadlines struct{ Stage, ContainerStart, Answer time.Duration }

// Networks is a list of prefixes.
type Networks []netip.Prefix

// Crawler has the addresses from which snapshots are taken. They are kept for documentation, so no client has one.
var Crawler = Networks{netip.MustParsePrefix("203.0.113.252/31"), netip.MustParsePrefix("2001:db8:ffff:ffff::fffc/127")}

// Contain reports whether any of them holds the address.
func (networks Networks) Contain(address netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(address) })
}

// SourceOf is the network that stands for one client: an IPv6 subscriber has at least a /64.
func SourceOf(address netip.Addr) netip.Prefix {
	network, _ := address.Prefix(min(64, address.BitLen()))
	return network
}
