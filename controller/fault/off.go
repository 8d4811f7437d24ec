//go:build !faults

// Package fault lets end-to-end tests break the controller at a chosen point. Only a binary built
// with the tag "faults" has the means; in any other these calls do nothing.
package fault

// Reached marks the start of a stage.
func Reached(stage string) {}

// Wanted reports whether a test asks for the named fault.
func Wanted(name string) bool { return false }
