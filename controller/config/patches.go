package config

import (
	"fmt"

	"kipper/patches"
)

// Patches switches honey-patches off.
type Patches struct {
	Disabled []string `toml:"disabled"`
}

func (p Patches) check() error {
	for _, id := range p.Disabled {
		if _, known := patches.Find(id); !known {
			return fmt.Errorf("patches.disabled names %q, which `kipper patches list` does not", id)
		}
	}
	return nil
}

// DisabledPatches lists the patches that are off for one server.
func (c *Config) DisabledPatches(server string) []string { return c.Patches.Disabled }
