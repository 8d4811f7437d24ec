package evidence

import (
	"fmt"
	"slices"
	"strings"
)

// Severity says how much attention something deserves.
type Severity int

// The severities, in rising order. The store holds their numbers.
const (
	// Probe is an attempt that went no further than a scanner's does.
	Probe Severity = iota
	// Interaction means that the visitor made use of the decoy.
	Interaction
	// Safety is a failure of Kipper's own.
	Safety
)

var severityNames = []string{"probe", "interaction", "safety"}

func (s Severity) String() string { return severityNames[s] }

// MarshalText writes its name.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a name.
func (s *Severity) UnmarshalText(name []byte) error {
	index := slices.Index(severityNames, string(name))
	if index < 0 {
		return fmt.Errorf("%q is not one of: %s", name, strings.Join(severityNames, ", "))
	}
	*s = Severity(index)
	return nil
}
