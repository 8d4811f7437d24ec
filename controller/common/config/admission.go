package config

import (
	"errors"

	"kipper/controller/common/plan"
)

// Admission says who gets a decoy.
type Admission struct {
	Browsers      string   `toml:"browsers"`
	Lend          bool     `toml:"lend"`
	Ignore        Networks `toml:"ignore"`
	SharedProxies Networks `toml:"shared_proxies"`
	// Balancers give each client a connection of its own, and name the client by the PROXY protocol.
	Balancers        Networks `toml:"balancers"`
	AddressPerMinute int      `toml:"address_per_minute"`
	PrefixPerMinute  int      `toml:"prefix_per_minute"`
	TotalPerMinute   int      `toml:"total_per_minute"`
	AddressAtOnce    int      `toml:"address_at_once"`
	PrefixAtOnce     int      `toml:"prefix_at_once"`
}

// Planned is the table as the monitor has it.
func (a Admission) Planned() plan.Admission {
	return plan.Admission{
		MovesBrowsers: a.Browsers == Decoy, Lend: a.Lend,
		Ignore: a.Ignore.Planned(), SharedProxies: a.SharedProxies.Planned(), Balancers: a.Balancers.Planned(),
		AddressPerMinute: a.AddressPerMinute, PrefixPerMinute: a.PrefixPerMinute, TotalPerMinute: a.TotalPerMinute,
		AddressAtOnce: a.AddressAtOnce, PrefixAtOnce: a.PrefixAtOnce,
	}
}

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
