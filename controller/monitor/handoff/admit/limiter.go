package admit

import (
	"hash/maphash"
	"net/netip"
	"time"

	"kipper/controller/common/plan"
)

const (
	window  = time.Minute
	ways    = 4
	setBits = 18 // 16 MiB in all
)

func prefixOf(source netip.Addr) netip.Prefix {
	bits := 48
	if source.Is4() {
		bits = 24
	}
	network, _ := source.Prefix(bits)
	return network
}

// cell is a token bucket, kept as the time at which it will be full again.
type cell struct {
	key  uint64
	full time.Duration
}

// Limiter limits rates in a table of fixed size that is finer where traffic is heavy: a quiet
// prefix has one cell, and its addresses get cells only once it is seen twice in a minute.
// It is not safe for concurrent use.
type Limiter struct {
	seed                    maphash.Seed
	addressCost, prefixCost time.Duration
	sets                    [1 << setBits][ways]cell
}

// NewLimiter allows bursts of up to one minute's allowance.
func NewLimiter(addressPerMinute, prefixPerMinute int) *Limiter {
	return &Limiter{
		seed:        maphash.MakeSeed(),
		addressCost: window / time.Duration(addressPerMinute),
		prefixCost:  window / time.Duration(prefixPerMinute),
	}
}

func (l *Limiter) key(network netip.Prefix) uint64 {
	address := network.Addr().As16()
	return maphash.Comparable(l.seed, struct {
		address [16]byte
		bits    int
	}{address, network.Bits()}) | 1
}

// find returns the key's cell or, failing that, the one in its set that matters least.
func (l *Limiter) find(key uint64) *cell {
	set := &l.sets[key>>(64-setBits)]
	least := &set[0]
	for i := range set {
		if set[i].key == key {
			return &set[i]
		}
		if set[i].key == 0 || (least.key != 0 && set[i].full < least.full) {
			least = &set[i]
		}
	}
	return least
}

// refund gives a network's cell one token back, if it has a cell.
func (l *Limiter) refund(network netip.Prefix, cost time.Duration) {
	if found := l.find(l.key(network)); found.key == l.key(network) {
		found.full -= cost
	}
}

// Allow spends one token of the source's address and one of its prefix, if both have one.
// now is any clock that does not run backwards.
func (l *Limiter) Allow(source netip.Addr, now time.Duration) bool {
	prefixKey := l.key(prefixOf(source))
	coarse := l.find(prefixKey)
	if coarse.key != prefixKey || coarse.full < now-window {
		*coarse = cell{prefixKey, now + l.prefixCost}
		return true
	}
	prefixFull := max(coarse.full, now) + l.prefixCost

	addressKey := l.key(plan.SourceOf(source))
	fine := l.find(addressKey)
	addressFull := now + l.addressCost
	if fine.key == addressKey {
		addressFull = max(fine.full, now) + l.addressCost
	}
	if prefixFull > now+window || addressFull > now+window {
		return false
	}
	coarse.full = prefixFull
	*fine = cell{addressKey, addressFull}
	return true
}
