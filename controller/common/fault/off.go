//go:build !faults

// Package fault lets end-to-end tests break the controller at a chosen point. Only a binary built
// with the tag "faults" has the means; in any other these calls do nothing.
package fault

import "os"

// Reached marks the start of a stage.
func Reached(stage string) {}

// SpoilBaseline is called before a baseline is cleaned.
func SpoilBaseline(pages, manifest *os.File) {}

// SpoilPolicy is called before the redactor is told what may be mapped.
func SpoilPolicy(mappedFiles map[string]string) {}

// SpoilDump is called before a dump is redacted.
func SpoilDump(dir string) {}

// SpoilRedaction is called before redacted images are verified.
func SpoilRedaction(pages string) {}

// Sabotaged is always false.
func Sabotaged(string) bool { return false }
