package config

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"kipper/controller/common/plan"
)

// Duration is written like "90s", "10m" or "7d".
type Duration struct{ time.Duration }

// Networks is a list of addresses and prefixes.
type Networks []Network

// Network is written like "192.0.2.7" or "2001:db8::/32".
type Network struct{ netip.Prefix }

// Planned is the list as the monitor has it.
func (networks Networks) Planned() (planned plan.Networks) {
	for _, network := range networks {
		planned = append(planned, network.Prefix)
	}
	return planned
}

// A capital M is left as it is, and so refused: it could be months or minutes.
var unitNames = strings.NewReplacer(
	" ", "", "weeks", "w", "week", "w", "days", "d", "day", "d", "hours", "h", "hour", "h",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "seconds", "s", "second", "s", "W", "w", "D", "d", "H", "h", "S", "s")

// UnmarshalText reads a duration.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = str2duration.ParseDuration(unitNames.Replace(string(text))); err != nil {
		return fmt.Errorf(`%q is not a duration such as "500ms", "90s", "15m", "24h" or "7d"`, text)
	}
	return nil
}

// MarshalText writes a duration.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads an address or a prefix.
func (n *Network) UnmarshalText(text []byte) error {
	prefix, err := netip.ParsePrefix(string(text))
	if address, addressErr := netip.ParseAddr(string(text)); addressErr == nil {
		prefix, err = address.Prefix(address.BitLen())
	}
	if err != nil {
		return fmt.Errorf(`%q is not an address or a prefix such as "192.0.2.0/24"`, text)
	}
	// Clients are compared in their plain IPv4 form.
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	n.Prefix = prefix.Masked()
	return nil
}
