package admit

import (
	"net/netip"

	"kipper/controller/common/plan"
)

// Refund gives back the rate and the budget that Enter took, for an attempt that then got the
// fixed answer. Leave must still be called.
func (g *Gate) Refund(source netip.Addr) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.budget.full -= g.budget.cost
	g.limiter.refund(prefixOf(source), g.limiter.prefixCost)
	g.limiter.refund(plan.SourceOf(source), g.limiter.addressCost)
}
