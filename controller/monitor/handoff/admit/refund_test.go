package admit

import (
	"net/netip"
	"testing"

	"kipper/controller/common/plan"
)

func TestARefundedAttemptCostsNothing(t *testing.T) {
	source := netip.MustParseAddr("198.18.0.1")
	for name, tighten := range map[string]func(*plan.Admission){
		"address": func(limits *plan.Admission) { limits.AddressPerMinute = 1 },
		"prefix":  func(limits *plan.Admission) { limits.PrefixPerMinute = 1 },
		"total":   func(limits *plan.Admission) { limits.TotalPerMinute = 1 },
	} {
		for _, refunded := range []bool{true, false} {
			settings := usualPlan()
			tighten(&settings.Admission)
			gate, entered := NewGate(&settings), 0
			for ; entered < 10 && gate.Enter(source) == ""; entered++ {
				if refunded {
					gate.Refund(source)
				}
				gate.Leave(source)
			}
			if (entered == 10) != refunded {
				t.Errorf("%s limit, refunded %v: %d entered", name, refunded, entered)
			}
		}
	}
}
