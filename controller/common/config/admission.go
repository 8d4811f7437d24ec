package config

import (
	"errors"

	"kipper/controller/common/plan"
)

func checkAdmission(a Admission) error {
	return errors.Join(
		oneOf("admission.browsers", a.Browsers, Decoy, Observe),
		within("admission.address_per_minute", a.AddressPerMinute, 1, 1_000_000),
		within("admission.prefix_per_minute", a.PrefixPerMinute, 1, 1_000_000),
		within("admission.total_per_minute", a.TotalPerMinute, 1, 1_000_000),
		within("admission.address_at_once", a.AddressAtOnce, 1, plan.MaxDecoys),
		within("admission.prefix_at_once", a.PrefixAtOnce, 1, plan.MaxDecoys),
	)
}
