package plan

import (
	"fmt"
	"net/netip"
	"time"
)

// This file has the tables of the configuration that the monitor needs whole.

// MaxDecoys is how many uid ranges one controller has.
const MaxDecoys = 255

// Values of Plan.Mode and Admission.Browsers.
const (
	Decoy   = "decoy"
	Observe = "observe"
)

// Admission says who gets a decoy.
type Admission struct {
	Browsers      string   `toml:"browsers"`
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

// Decoys sizes the pool and each container.
type Decoys struct {
	Warm        int      `toml:"warm"`
	Max         int      `toml:"max"`
	MemoryMB    int      `toml:"memory_mb"`
	DiskMB      int      `toml:"disk_mb"`
	Processes   int      `toml:"processes"`
	CPUPercent  int      `toml:"cpu_percent"`
	Lifetime    Duration `toml:"lifetime"`
	IdleTimeout Duration `toml:"idle_timeout"`
	Remember    Duration `toml:"remember"`
	RememberMB  int      `toml:"remember_mb"`
	BaseImage   string   `toml:"base_image"`
}

// Deadlines bound the work of one hand-off.
type Deadlines struct {
	Stage          Duration `toml:"stage"`
	ContainerStart Duration `toml:"container_start"`
}

// Duration is written like "90s" or "10m".
type Duration struct{ time.Duration }

// Networks is a list of addresses and prefixes.
type Networks []Network

// Network is written like "192.0.2.7" or "2001:db8::/32".
type Network struct{ netip.Prefix }

// Contain reports whether any of them holds the address.
func (networks Networks) Contain(address netip.Addr) bool {
	for _, network := range networks {
		if network.Contains(address) {
			return true
		}
	}
	return false
}

// UnmarshalText reads a duration.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = time.ParseDuration(string(text)); err != nil {
		return fmt.Errorf(`%q is not a duration such as "500ms", "90s" or "24h"`, text)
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
