package config

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kipper/controller/common/webserver"
	"kipper/patches"
)

// Patches switches honey-patches off.
type Patches struct {
	Disabled []string `toml:"disabled"`
}

// DefaultTrapsFolder need not exist.
const DefaultTrapsFolder = "/etc/kipper/traps"

// Traps says where the admin's own are, and which applications the host pretends to have.
type Traps struct {
	Enabled bool   `toml:"enabled"`
	Folder  string `toml:"folder"`
	// Applications, unless it is empty, takes the place of the seed's choice.
	Applications []string `toml:"applications"`
}

// checkDisabled is left out of Parse, so that a running controller outlasts the file of a trap that it names.
func (c *Config) checkDisabled() error {
	own, _ := os.ReadDir(c.Traps.Folder)
	shipped, _ := fs.ReadDir(patches.Traps, ".")
	for _, id := range c.Patches.Disabled {
		isItsFile := func(file fs.DirEntry) bool { return strings.TrimSuffix(file.Name(), filepath.Ext(file.Name())) == id }
		if _, known := patches.Find(id); !known && !slices.ContainsFunc(slices.Concat(own, shipped), isItsFile) {
			return fmt.Errorf("patches.disabled names %q, which `kipper patches list` does not", id)
		}
	}
	return nil
}

// CheckPersona accepts a version that the server can pose as, or none.
func CheckPersona(server, persona string) error {
	kind, unknown := webserver.Named(server)
	if _, err := patches.ParseVersion(persona); unknown == nil && persona != "" && (err != nil || !kind.Versions.MatchString(persona)) {
		return fmt.Errorf("persona is %q; it must be a version of %s, such as %q", persona, server, kind.ExampleVersion)
	}
	return nil
}

// Server returns the table of the server with that name.
func (c *Config) Server(name string) (Server, bool) {
	i := slices.IndexFunc(c.Servers, func(server Server) bool { return server.Name == name })
	if i < 0 {
		return Server{}, false
	}
	return c.Servers[i], true
}

// WhyDisabled returns the reason that a patch is off, or nothing if it is on.
func (c *Config) WhyDisabled(patch patches.Patch) string {
	if slices.Contains(c.Patches.Disabled, patch.ID) {
		return "patches.disabled lists it"
	}
	server, _ := c.Server(patch.Server)
	if version, err := patches.ParseVersion(server.Persona); err == nil && !patch.Affected.Include(version) {
		return fmt.Sprintf("the persona, %s, did not have this flaw", version)
	}
	return ""
}

// DisabledPatches lists the patches that are off for one server.
func (c *Config) DisabledPatches(server string) []string {
	ids := slices.Clone(c.Patches.Disabled)
	for _, patch := range patches.Of(server) {
		if c.WhyDisabled(patch) != "" && !slices.Contains(ids, patch.ID) {
			ids = append(ids, patch.ID)
		}
	}
	return ids
}

// PatchWarnings names each server whose enabled patches would give the pretence away.
func (c *Config) PatchWarnings() (warnings []string) {
	for _, server := range c.Servers {
		enabled := slices.DeleteFunc(patches.Of(server.Name), func(patch patches.Patch) bool { return c.WhyDisabled(patch) != "" })
		if a, b, found := patches.Clash(enabled); found {
			warnings = append(warnings, fmt.Sprintf(
				"the enabled patches fit no real version of %s: none had both %s (%s) and %s (%s); set persona in its [[server]] table",
				server.Name, a.ID, a.Affected, b.ID, b.Affected))
		}
	}
	return warnings
}
