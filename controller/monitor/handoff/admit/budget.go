package admit

import (
	"hash/maphash"
	"net/netip"
	"time"
)

const (
	// A budget can be spent this far ahead. Hasty sources get only half of that.
	budgetBurst = 20 * time.Second
	// A source is hasty if its prefix has tried this recently, whatever came of it.
	hastyGap      = 2 * time.Second
	prefixesKnown = 1 << 14
)

// budget limits the rate of all sources together, since each decoy costs production processor time.
// Scanners cannot use up the part that is kept for newcomers and for people at a keyboard.
type budget struct {
	cost time.Duration
	// full is when nothing will have been spent ahead.
	full time.Duration
	seed maphash.Seed
	// Prefixes that collide only make each other seem hasty.
	hastyUntil [prefixesKnown]time.Duration
}

func newBudget(perMinute int) *budget {
	return &budget{cost: window / time.Duration(perMinute), seed: maphash.MakeSeed()}
}

// covers notes an attempt, and reports whether there is enough left for it.
func (b *budget) covers(source netip.Addr, now time.Duration) bool {
	hastyUntil, burst := &b.hastyUntil[maphash.Comparable(b.seed, prefixOf(source))%prefixesKnown], budgetBurst
	if now < *hastyUntil {
		burst /= 2
	}
	*hastyUntil = now + hastyGap
	return b.full < now+burst
}

func (b *budget) spend(now time.Duration) { b.full = max(b.full, now) + b.cost }
