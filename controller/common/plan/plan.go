// Package plan is what the monitor knows of the configuration. A task works it out, so that the
// monitor reads no TOML and no manifest of a honey-patch.
package plan

import "time"

// Server is what identifies one server's processes, and says whether they may hand off.
type Server struct {
	Name, Executable, PIDFile, Container string
	User                                 string
	UID, GID                             int
	// KnownModules are covered by the leak tests, or accepted by the admin.
	KnownModules   []string
	ReexecCommand  string
	ReexecInterval time.Duration
}
